"""Help, and calls that are wrong whatever the files hold."""

import re

import pytest

from demo_model import DEMO_MODEL

COMMANDS = ["quantize", "calibrate", "run", "compare", "convert", "inspect", "bench", "ops"]


def test_version(requant):
    assert re.fullmatch(r"requant \d+\.\d+\.\d+\n", requant("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_each_command_and_its_shared_flags(requant, command):
    assert re.search(rf"^ +{command} ", requant("--help").stdout, re.MULTILINE)
    text = requant(command, "--help").stdout
    assert all(flag in text for flag in ("--json", "--threads", "--plugin"))


QUANTIZE = ["quantize", DEMO_MODEL, "--calib", "data.npy", "-o", "x-symbol.json"]


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ([], "command"),
        (["quantise"], "quantise"),
        (["inspect"], "MODEL"),
        (["inspect", DEMO_MODEL, "--colour"], "--colour"),
        (["inspect", DEMO_MODEL, "extra"], "extra"),
        (["inspect", DEMO_MODEL, "--shape", "data=1,one"], "data=1,one"),
        (["inspect", DEMO_MODEL, "--shape", "data=-2,1"], "data=-2,1"),
        (["inspect", DEMO_MODEL, "--shape", "data=1", "data=2"], "twice"),
        (["inspect", DEMO_MODEL, "--shape", "1", "2"], "NAME="),
        (["convert", DEMO_MODEL], "--output"),
        (["compare", DEMO_MODEL, "--data", "data.npy"], "INT8"),
        (["bench", DEMO_MODEL, "--runs", "0"], "--runs"),
        (["bench", DEMO_MODEL, "--threads", "-1"], "--threads"),
        (["run", DEMO_MODEL, "--input", "x.npy", "-o", "y.txt"], ".npz"),
        (["quantize", DEMO_MODEL, "-o", "x-symbol.json"], "--calib"),
        ([*QUANTIZE, "--method", "best"], "entropy"),
        ([*QUANTIZE, "--mode", "most"], "smart"),
        ([*QUANTIZE, "--target", "gpu"], "gpu"),
        ([*QUANTIZE, "--preset", "coco"], "imagenet"),
        ([*QUANTIZE, "--resize", "1,2,3"], "--resize"),
        ([*QUANTIZE, "--mean", "nan"], "--mean"),
        ([*QUANTIZE, "--crop", "8", "--letterbox", "8"], "not both"),
        ([*QUANTIZE, "--batch", "1.5"], "--batch"),
    ],
)
def test_a_wrong_call_exits_with_2(fails, args, named):
    assert named in fails(*args, status=2)


@pytest.mark.parametrize(
    ("args", "meant"),
    [
        (["quantise", DEMO_MODEL], "quantize"),
        (["--verison"], "--version"),
        (["inspect", DEMO_MODEL, "--jsno"], "--json"),
        (["inspect", DEMO_MODEL, "--shapes=1,2"], "--shape"),
        (["run", DEMO_MODEL, "--inptu", "x.npy", "-o", "y.npz"], "--input"),
        (["inspect", DEMO_MODEL, "--colour"], None),
        (["inspect", DEMO_MODEL, "--methods"], None),  # Only quantize has one like it.
    ],
)
def test_a_mistyped_word_gets_a_suggestion(fails, args, meant):
    suggested = re.findall(r"Did you mean '(.*)'\?", fails(*args, status=2))
    assert suggested == ([meant] if meant else [])


def test_lists_do_not_swallow_the_model(requant):
    for args in (
        ["--shape", "data=3,1,28,28", DEMO_MODEL],
        ["--shape", "data=3,1,28,28", DEMO_MODEL, "--threads", "1"],
    ):
        assert requant.json("inspect", *args)["outputs"][0]["shape"] == [3, 10]
