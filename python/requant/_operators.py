"""The registered operators as functions of symbols. Plugins add to them at any time."""

import difflib
from typing import Protocol

from requant import _core
from requant._symbol import Symbol, call

_CONTRIB = "_contrib_"


class Operator(Protocol):
    def __call__(
        self, *inputs: Symbol | None, name: str | None = None, **attrs: object
    ) -> Symbol: ...


class Operators:
    """Has an attribute for each operator. Of `prefixes`, the first that makes a name known wins."""

    def __init__(self, *prefixes: str) -> None:
        self._prefixes = prefixes

    def __getattr__(self, name: str) -> Operator:
        # Python probes for special names, also before __init__ has run.
        if name.startswith("__"):
            raise AttributeError(name)
        for prefix in self._prefixes:
            if _core.has_operator(prefix + name):
                return _as_function(prefix + name)
        close = difflib.get_close_matches(name, dir(self), n=1)
        remedy = f"Did you mean '{close[0]}'?" if close else "dir(requant.sym) lists them all"
        raise AttributeError(f"there is no operator '{name}'. {remedy}")

    def __dir__(self) -> list[str]:
        names = _core.operator_names()
        return [n.removeprefix(p) for p in self._prefixes for n in names if n.startswith(p)]


every_operator = Operators("", _CONTRIB)
contrib = Operators(_CONTRIB)


def _as_function(op: str) -> Operator:
    def function(*inputs: Symbol | None, name: str | None = None, **attrs: object) -> Symbol:
        return call(op, inputs, attrs, name)

    description, usual_inputs, attributes = _core.describe_operator(op)
    lines = [description, "", f"Inputs: {', '.join(usual_inputs)}"]
    lines += [f"{key}: {text}" for key, text in attributes.items()]
    function.__name__ = function.__qualname__ = op
    function.__doc__ = "\n".join(lines)
    return function
