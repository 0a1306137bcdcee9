"""Runs mypy.stubtest on the native module.

stubtest cannot look into nanobind's functions, and objects to its metaclass. So it gets a twin of
the module in plain Python, made from the signatures that nanobind reports.
"""

import re
import sys
import types

from mypy import stubtest

from requant import _core


def twin_of_function(function):
    [(signature, _, defaults)] = function.__nb_signature__
    signature = re.sub(r"\\=?(\d+)", lambda number: repr(defaults[int(number[1])]), signature)
    # nanobind calls nameless parameters arg0, arg1, ... Underscores match any name in the stub.
    signature = re.sub(r"\barg(\d*):", lambda arg: "_" * (int(arg[1] or 0) + 1) + ":", signature)
    definition = f"from __future__ import annotations\n{signature}: ..."
    scope = {"__name__": _core.__name__}
    exec(definition, scope)
    return scope[function.__name__]


def refuse_subclass(cls):
    raise TypeError("the class is final")


def twin_of_class(native):
    members = {
        name: twin_of(member)
        for name, member in vars(native).items()
        if isinstance(member, property) or hasattr(member, "__nb_signature__")
    }
    twin = type(native.__name__, (), {**members, "__module__": _core.__name__})
    try:
        type("Subclass", (native,), {})
    except TypeError:
        twin.__init_subclass__ = classmethod(refuse_subclass)
    return twin


def twin_of(member):
    if hasattr(member, "__nb_signature__"):
        return twin_of_function(member)
    return twin_of_class(member) if type(member) is type(_core.QTensor) else member


if __name__ == "__main__":
    module = types.ModuleType(_core.__name__)
    vars(module).update({name: twin_of(member) for name, member in vars(_core).items()})
    sys.modules[_core.__name__] = module
    sys.exit(stubtest.test_stubs(stubtest.parse_options([_core.__name__])))
