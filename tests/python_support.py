"""Arrays in various layouts, models of a few symbols, and other programs."""

import subprocess

import numpy as np

import requant


def channels_last(array):
    """The same values and shape, with axis 1 varying fastest in memory."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1)


def is_channels_last(array):
    return np.moveaxis(array, 1, -1).flags.c_contiguous


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def evaluate(symbol, params=None, **inputs):
    """The only output of a model of `symbol`."""
    [output] = requant.Session(requant.Model.from_symbols(symbol, params)).run(inputs).values()
    return output


def run_program(*command, cwd="/", status=0):
    """Returns all that it printed."""
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr
