from cli_support import write_model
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
