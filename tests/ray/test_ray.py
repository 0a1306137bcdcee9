"""Each job loses a worker on the way, and still gives what one process gives."""

import dataclasses
import os
import signal

import numpy as np
import pytest

import ray
import requant
import requant.ray
from demo_model import DEMO_MODEL
from harness.locations import CHECKOUT, UnavailableError
from manual import Use, blocks
from requant import sym

COUNT = 96
PICTURES = np.random.default_rng(0).random((COUNT, 1, 28, 28), np.float32) ** 3
LABELS = np.arange(COUNT) % 10


@pytest.fixture(scope="module")
def model():
    return requant.load(DEMO_MODEL)


@pytest.fixture(scope="module")
def int8(model):
    return requant.quantize(model, PICTURES[:8])


@pytest.fixture
def dataset(tmp_path):
    """Shuffled, in four blocks. The first worker to get far into the third block is killed."""
    order = np.random.default_rng(1).permutation(COUNT)
    victim = tmp_path / "victim"

    def read(batch, pictures=PICTURES, labels=LABELS):
        if 70 in batch["id"] and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        rows = order[batch["id"]]
        return {"row": rows, "picture": pictures[rows], "label": labels[rows]}

    yield ray.data.range(COUNT, override_num_blocks=4).map_batches(read, batch_size=4, num_cpus=1)
    assert int(victim.read_text()) != os.getpid()


def test_calibration(model, dataset, tmp_path):
    spread = requant.ray.calibrate(model, dataset, columns={"data": "picture"}, shard_size=7)
    assert spread.samples == COUNT
    for name, statistics in [
        ("spread", spread),
        ("whole", requant.calibrate(model, PICTURES, threads=1)),
    ]:
        statistics.save(tmp_path / f"{name}.npz")
        requant.quantize(model, statistics=statistics, save_ranges=tmp_path / f"{name}.json")
    assert (tmp_path / "spread.json").read_text() == (tmp_path / "whole.json").read_text()
    # These hold every bin of every histogram, which a lost or a repeated sample would change.
    counts = [np.load(tmp_path / f"{name}.npz")["integers"] for name in ("spread", "whole")]
    np.testing.assert_array_equal(*counts)


def test_comparison(model, int8, dataset):
    spread = requant.ray.compare(
        model, int8, dataset, labels="label", columns={"data": "picture"}, shard_size=7
    )
    whole = requant.compare(model, int8, PICTURES, labels=LABELS, threads=1)
    assert spread.samples == COUNT
    assert spread.outputs[0].sqnr_db == pytest.approx(whole.outputs[0].sqnr_db, abs=1e-9)
    alike = dataclasses.replace(spread.outputs[0], sqnr_db=whole.outputs[0].sqnr_db)
    assert dataclasses.replace(spread, outputs=[alike]) == whole


def test_inference(int8, dataset):
    rows = requant.ray.run(int8, dataset, columns={"data": "picture"}, batch_size=5).take_all()
    rows.sort(key=lambda row: row["row"])
    assert [row["row"] for row in rows] == list(range(COUNT))
    assert sorted(rows[0]) == ["label", "row", "scores_output"]
    expected = requant.Session(int8).run(PICTURES)["scores_output"]
    np.testing.assert_array_equal([row["scores_output"] for row in rows], expected)


def test_rows_of_different_shapes_and_a_plugins_operator():
    plugin = CHECKOUT / "build/lib/libsigned_sqrt.so"
    if not plugin.exists():
        raise UnavailableError(f"needs {plugin}, which ./dev test builds")
    requant.load_plugin(plugin)
    model = requant.Model.from_symbols({"y": sym.signed_sqrt(sym.var("x"))})
    items = [{"n": n, "x": np.full((n, 2), -n * n, np.float32)} for n in (1, 2, 3)]
    rows = requant.ray.run(model, ray.data.from_items(items, override_num_blocks=1)).take_all()
    assert {row["n"]: row["y"].tolist() for row in rows} == {n: [[-n, -n]] * n for n in (1, 2, 3)}


def test_a_wrong_dataset_is_refused(model):
    with pytest.raises(Exception, match=r"no column 'data', only \['id'\]"):
        requant.ray.calibrate(model, ray.data.range(4))
    with pytest.raises(requant.Error, match="has no rows"):
        requant.ray.calibrate(model, ray.data.range(4).limit(0))
    with pytest.raises(requant.Error, match=r"the inputs \['picture'\]"):
        requant.ray.run(model, ray.data.range(4), columns={"picture": "id"})
    [output] = requant.Session(model).run(PICTURES[:1])
    rows = ray.data.from_items([{"data": PICTURES[0], output: 0}])
    with pytest.raises(Exception, match="would replace a column"):
        requant.ray.run(model, rows).take_all()


@pytest.mark.parametrize("block", blocks(Use.RAY), ids=str)
def test_the_manuals_example(model, block, tmp_path):
    rows = [{"picture": x, "label": n} for n, x in enumerate(PICTURES[:8])]
    ray.data.from_items(rows, override_num_blocks=1).write_parquet(str(tmp_path / "pictures"))
    program = block.text
    for folder in ("pictures", "scores"):  # The workers have another working folder.
        program = program.replace(f'"{folder}/"', repr(str(tmp_path / folder)))

    exec(program, made := {"model": model})

    written = ray.data.read_parquet(str(tmp_path / "scores")).take_all()
    scores = [row["scores_output"] for row in sorted(written, key=lambda row: row["label"])]
    expected = requant.Session(made["int8"]).run(PICTURES[:8])["scores_output"]
    np.testing.assert_array_equal(scores, expected)
