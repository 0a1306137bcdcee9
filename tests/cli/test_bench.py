import numpy as np
import pytest

from cli_support import saved, write_model
from demo_model import DEMO_MODEL


def test_the_report(requant, int8_model):
    flags = ["--runs", 3, "--warmup", 0, "--threads", 1]
    report = requant.json("bench", int8_model, *flags, env={"REQUANT_ISA": "scalar"})
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["max_ms"]
    assert (report["runs"], report["threads"], report["isa"]) == (3, 1, "scalar")
    assert report["inputs"][0]["shape"] == [1, 1, 28, 28]
    assert 1 < report["peak_memory_mb"] < 1000
    assert report["profile"] is None


def test_the_profile_counts_every_multiply_add(requant, int8_model):
    expected = 9 * (28 * 28 * 32 + 14 * 14 * 32 * 64 + 2 * 7 * 7 * 64 * 64) + 7 * 7 * 64 * 10
    for model in (DEMO_MODEL, int8_model):
        steps = requant.json("bench", model, "--profile", "--runs", 2)["profile"]
        assert sum(step["multiply_adds"] for step in steps) == expected
    assert "GMAC/s" in requant("bench", int8_model, "--profile", "--runs", 2).stdout


def test_no_fuse_gives_more_steps(requant, int8_model):
    bench = ["bench", int8_model, "--profile", "--runs", 1]
    assert len(requant.json(*bench, "--no-fuse")["profile"]) > len(requant.json(*bench)["profile"])


def test_an_unknown_shape_asks_for_the_flag(requant, fails, tmp_path):
    model = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    assert "--shape x=" in fails("bench", model)
    assert requant.json("bench", model, "--shape", "2,7")["inputs"][0]["shape"] == [2, 7]


def test_the_profile_sums_the_steps_by_operator(requant, int8_model):
    bench = ["bench", int8_model, "--profile", "--runs", 2]
    report = requant.json(*bench)
    assert sorted(x["op"] for x in report["operators"]) == sorted(
        {step["op"] for step in report["profile"]}
    )
    for total in report["operators"]:
        steps = [step for step in report["profile"] if step["op"] == total["op"]]
        assert total["steps"] == len(steps)
        assert total["multiply_adds"] == sum(step["multiply_adds"] for step in steps)
        assert total["total_ms"] == pytest.approx(sum(step["median_ms"] for step in steps))
    times = [total["total_ms"] for total in report["operators"]]
    assert times == sorted(times, reverse=True)
    assert "share" in requant(*bench).stdout


def test_inputs_come_from_files_and_the_rest_is_random(requant, tmp_path):
    model = write_model(tmp_path, ["x", "y"], [("broadcast_add", "z", ["x", "y"])])
    x = saved(tmp_path / "x.npy", np.ones((3, 5), np.float32))
    report = requant.json("bench", model, "--input", f"x={x}", "--shape", "y=1,5", "--runs", 1)
    assert [(x["name"], x["shape"]) for x in report["inputs"]] == [("x", [3, 5]), ("y", [1, 5])]
    assert report["cache"] is None


def test_the_values_of_a_file_are_what_runs(requant, fails, tmp_path):
    """Only these make the two sides of the add differ."""
    calls = [("_contrib_boolean_mask", "kept", ["x", "x"]), ("elemwise_add", "y", ["kept", "x"])]
    model = write_model(tmp_path, ["x"], calls)
    ones = saved(tmp_path / "ones.npy", np.ones(3, np.float32))
    assert requant.json("bench", model, "--input", ones, "--runs", 1)["runs"] == 1
    gap = saved(tmp_path / "gap.npy", np.array([1, 0, 1], np.float32))
    assert "[2]" in fails("bench", model, "--input", gap)


def test_an_extent_may_be_0(requant, tmp_path):
    model = write_model(tmp_path, ["x"], [("relu", "y", ["x"])])
    assert requant.json("bench", model, "--shape", "2,0,7")["inputs"][0]["shape"] == [2, 0, 7]


@pytest.mark.parametrize(
    ("declared", "example"),
    [
        ({}, "-1,3,224,224"),
        ({"__dtype__": "6"}, "-1,128"),
        ({"__shape__": "(0, 0)", "__dtype__": "6"}, "-1,128"),
        ({"__shape__": "(1, 80, 0)"}, "1,80,128"),
        ({"__shape__": "(0, 0, 0, 3)"}, "-1,224,224,3"),
    ],
)
def test_the_hint_fits_the_rank_and_type(requant, fails, tmp_path, declared, example):
    model = write_model(tmp_path, ["x"], [("Flatten", "y", ["x"])], attrs={"x": declared})
    assert fails("bench", model).split()[-2:] == ["--shape", f"x={example}"]
    requant("bench", model, "--shape", f"x={example}", "--runs", 1)


def test_only_a_decoder_has_a_cache(fails):
    assert "decoder" in fails("bench", DEMO_MODEL, "--cache", 4)
