import numpy as np
import pytest

from cli_support import saved, write_model
from demo_model import DEMO, DEMO_MODEL, DEMO_PARAMS

A = np.array([[1, -2, 3]], np.float32)
B = np.array([[10, 20, -30]], np.float32)


@pytest.fixture
def adder(tmp_path):
    calls = [("elemwise_add", "sum", ["a", "b"]), ("relu", "positive", ["a"])]
    return write_model(tmp_path, ["a", "b"], calls, outputs=["sum", "positive"])


def test_the_demo_model_knows_its_pictures(scores, data):
    best = scores(DEMO_MODEL, "--input", data.test).argmax(axis=1)
    assert np.mean(best == np.load(data.labels)) > 0.88


def test_every_way_to_name_the_model_and_its_input(scores, data, tmp_path):
    pictures = np.load(data.test)[:2]
    plain = saved(tmp_path / "x.npy", pictures)
    np.savez(tmp_path / "named.npz", data=pictures)
    np.savez(tmp_path / "unnamed.npz", pictures)
    np.savez_compressed(tmp_path / "several.npz", other=A, data=pictures)
    lone_symbol = tmp_path / "lone-symbol.json"
    lone_symbol.write_bytes(DEMO_MODEL.read_bytes())

    expected = scores(DEMO_MODEL, "--input", plain)
    assert expected.shape == (2, 10)
    for args in (
        [DEMO / "fashion", "--input", plain],
        [lone_symbol, "--params", DEMO_PARAMS, "--input", plain],
        ["--input", plain, DEMO_MODEL],
        [DEMO_MODEL, "--input", f"data={plain}"],
        [DEMO_MODEL, "--input", saved(tmp_path / "lr=0.1.npy", pictures)],
        [DEMO_MODEL, "--input", tmp_path / "named.npz"],
        [DEMO_MODEL, "--input", tmp_path / "unnamed.npz"],
        [DEMO_MODEL, "--input", f"data={tmp_path / 'several.npz'}"],
    ):
        np.testing.assert_array_equal(scores(*args), expected, err_msg=str(args))


def test_several_inputs_and_outputs_go_by_name_in_the_model_s_order(requant, adder, tmp_path, out):
    a, b = saved(tmp_path / "a.npy", A), saved(tmp_path / "b.npy", B)
    report = requant.json("run", adder, "--input", f"b={b}", f"a={a}", "-o", out / "y.npz")
    names = ["sum_output", "positive_output"]
    assert report["outputs"] == [{"name": n, "shape": [1, 3], "dtype": "float32"} for n in names]
    with np.load(out / "y.npz") as arrays:
        assert arrays.files == names
        np.testing.assert_array_equal(arrays["sum_output"], A + B)
        np.testing.assert_array_equal(arrays["positive_output"], np.maximum(A, 0))


def test_inputs_that_do_not_fit_the_model_s(fails, adder, tmp_path, out):
    a = saved(tmp_path / "a.npy", A)
    run = ["run", adder, "-o", out / "y.npz", "--input"]
    assert "a, b" in fails(*run, a)
    assert "'b'" in fails(*run, f"a={a}")
    assert "'c'" in fails(*run, f"a={a}", f"b={a}", f"c={a}")
    assert "twice" in fails(*run, f"a={a}", f"a={a}", status=2)
    assert "NAME=" in fails(*run, a, a, status=2)
    assert list(out.iterdir()) == []


def test_the_input_is_never_overwritten(fails, adder, tmp_path):
    both = tmp_path / "both.npz"
    np.savez(both, a=A, b=B)
    assert "overwrite" in fails("run", adder, "--input", both, "-o", both, status=2)
    with np.load(both) as arrays:
        assert arrays.files == ["a", "b"]
