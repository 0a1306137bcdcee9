"""The examples of README.md and docs/mxnet.md, with the demo's model in ResNet-50's place."""

import mxnet as mx
import numpy as np
import pytest

from demo_model import DEMO_MODEL, DEMO_PARAMS, copy_demo_model
from harness.checkpoint import Checkpoint
from harness.metrics import sqnr_db
from manual import Use, blocks

DATA = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)
OLD_CALL = {"label_names": None, "calib_mode": "naive", "calib_data": mx.io.NDArrayIter(DATA)}


@pytest.mark.parametrize("block", blocks(Use.MXNET), ids=str)
@pytest.mark.usefixtures("plugin")  # The pages load it once, in an earlier example.
def test_an_example(package, block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_demo_model(tmp_path, "resnet50")
    [expected] = Checkpoint.load(DEMO_MODEL).run({"data": DATA})
    given = {"mx": mx, "requant": package, "batches": [DATA]}
    given["sym"], given["args"], given["aux"] = mx.model.load_checkpoint("resnet50", 0)
    given["net"] = mx.gluon.SymbolBlock.imports(str(DEMO_MODEL), "data", str(DEMO_PARAMS))
    given["x"] = DATA if "requant.Session" in block.text else mx.nd.array(DATA)
    lines = block.text.splitlines(keepends=True)
    if block.language == "diff":
        lines = [line[1:] for line in lines]

    exec("".join(lines), made := dict(given))

    results = list(made.get("outputs", {}).values())
    if "fast" in made:
        assert "_requant_part" in made["fast"].tojson()
        results += Checkpoint(made["fast"], made["args"] | made["aux"]).run({"data": DATA})
    if "\nnet." in block.text:
        results.append(made["net"](made["x"]).asnumpy())
    if "quantize_model" in made:
        sym, args, aux = made["quantize_model"](made["sym"], made["args"], made["aux"], **OLD_CALL)
        results += Checkpoint(sym, args | aux).run({"data": DATA})
    if "y" in made:
        expected = mx.nd.softmax(made["x"]).asnumpy()
        results.append(made["y"].asnumpy())
    assert results, "the test does not know what this example makes"
    for result in results:
        assert 15 < sqnr_db(expected, result) < 80  # Close to float, but rounded.
