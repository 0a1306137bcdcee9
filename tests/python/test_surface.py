"""Every call that fits public_api.pyi still fits the package. Additions to the package pass."""

import importlib
import inspect
import runpy
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

import requant
from check_stub import twin_of

PINNED = runpy.run_path(str(Path(__file__).with_name("public_api.pyi")))


def parameters(function):
    signature = inspect.signature(twin_of(function))
    return [p.replace(annotation=p.empty) for p in signature.parameters.values()]


def assert_takes_the_same_calls(actual, pinned, name):
    old, new = parameters(pinned), parameters(actual)
    # As in any stub, `...` stands for some default.
    any_default = {p.name for p in old if p.default is ...}
    new = [
        p.replace(default=...) if p.name in any_default and p.default is not p.empty else p
        for p in new
    ]
    by_position = [p for p in old if p.kind <= p.VAR_POSITIONAL]
    assert new[: len(by_position)] == by_position, name
    assert [p for p in old if p not in new] == [], name
    added = [p for p in new if p not in old and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    assert [p for p in added if p.default is p.empty] == [], name


def assert_offers(actual, pinned, name):
    if inspect.isfunction(pinned) or inspect.ismethod(pinned):
        assert_takes_the_same_calls(actual, pinned, name)
    elif inspect.isclass(pinned):
        for base in pinned.__mro__[1:-1]:
            assert base.__name__ in [known.__name__ for known in actual.__mro__], name
        for member, value in vars(pinned).items():
            if member.startswith("_") and not inspect.isfunction(value):
                continue
            if isinstance(value, property):
                assert inspect.isdatadescriptor(getattr(actual, member)), f"{name}.{member}"
            else:
                assert_offers(getattr(actual, member), getattr(pinned, member), f"{name}.{member}")


@pytest.fixture(scope="module")
def package():
    """With requant.ray, which needs no real Ray to show its signatures."""
    with patch.dict(sys.modules, ray=Mock()):
        importlib.import_module("requant.ray")
    yield requant
    del requant.ray


@pytest.mark.parametrize("name", [name for name in PINNED if not name.startswith("_")])
def test_a_name_is_kept(package, name):
    assert name == "ray" or name in package.__all__
    assert_offers(getattr(package, name), PINNED[name], name)


def test_what_is_no_function_or_class(model):
    assert isinstance(requant.__version__, str)
    assert isinstance(requant.prefix, Path)
    assert callable(requant.sym.contrib.box_nms)
    missed = requant.GoalMissedError(model, "missed", 1, 2)
    assert (missed.model, missed.sqnr_db, missed.drop) == (model, 1, 2)
