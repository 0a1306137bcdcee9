"""The micro-kernels' loops in the built library, also for CPUs that are not this one."""

import platform

import pytest

from harness.locations import CHECKOUT
from inner_loops import TILES, assert_tight, loops_with


@pytest.mark.parametrize(("product", "count"), TILES[platform.machine()].items())
def test_a_tile_holds_little_but_its_products(product, count):
    assert_tight(loops_with(product, CHECKOUT / "build/lib/librequant_runtime.so"), count)
