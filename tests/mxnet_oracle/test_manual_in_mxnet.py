"""The manual's examples for MXNet, with the demo's model in the place of those that they name."""

import re

import mxnet as mx
import numpy as np
import pytest

from demo_model import DEMO_MODEL, DEMO_PARAMS, copy_demo_model
from harness.checkpoint import Checkpoint
from harness.metrics import sqnr_db
from language_model import LanguageModel
from manual import Use, blocks

pytestmark = pytest.mark.usefixtures("plugin")  # The pages load it once, in an earlier example.

DATA = np.random.default_rng(0).random((8, 1, 28, 28), np.float32)
OLD_CALL = {"label_names": None, "calib_mode": "naive", "calib_data": mx.io.NDArrayIter(DATA)}
OF_BUCKETS = [block for block in blocks(Use.MXNET) if "sym_gen" in block.text]


@pytest.mark.parametrize("block", [x for x in blocks(Use.MXNET) if x not in OF_BUCKETS], ids=str)
def test_an_example(package, block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("resnet18", "resnet50"):
        copy_demo_model(tmp_path, name)
    np.save("test.npy", DATA)
    for name in set(re.findall(r'requant\.mxnet\.load_\w+\("(.*?)"', block.text)):
        package.quantize(package.load(DEMO_MODEL), method="none").save(name)
    [expected] = Checkpoint.load(DEMO_MODEL).run({"data": DATA})
    given = {"mx": mx, "requant": package, "batches": [DATA], "dataset": DATA}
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
    if "requant.mxnet.load_checkpoint" in block.text:
        results += Checkpoint(made["sym"], made["args"] | made["aux"]).run({"data": DATA})
    if re.search("^net", block.text, re.MULTILINE):
        results.append(made["net"](made["x"]).asnumpy())
    if "loader" in made:
        results.append(made["int8"](made["x"]).asnumpy())
    if "qsym" in made:
        results += Checkpoint(made["qsym"], made["qargs"] | made["qaux"]).run({"data": DATA})
    if "quantize_model" in made:
        sym, args, aux = made["quantize_model"](made["sym"], made["args"], made["aux"], **OLD_CALL)
        results += Checkpoint(sym, args | aux).run({"data": DATA})
    if "y" in made:
        expected = mx.nd.softmax(made["x"]).asnumpy()
        results.append(made["y"].asnumpy())
    assert results, "the test does not know what this example makes"
    for result in results:
        assert 15 < sqnr_db(expected, result) < 80  # Close to float, but rounded.


@pytest.mark.filterwarnings("error::UserWarning")
def test_loading_a_block_gives_no_warning(package):
    block = package.mxnet.load_block(package.load(DEMO_MODEL))
    assert block(mx.nd.array(DATA)).shape == (8, 10)


def test_the_example_of_buckets(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [block], model = OF_BUCKETS, LanguageModel("lstm")
    words = [list(model.rng.integers(1, 50, steps)) for steps in (2, 4) * 32]
    made = {"mx": mx, "requant": package, "sym_gen": model.sym_gen, "longest": 4}
    made |= {"args": model.params, "aux": {}}
    made["sentences"] = mx.rnn.BucketSentenceIter(words, 8, [2, 4], invalid_label=0)

    exec(block.text, made)

    made["module"].forward(batch := model.batch(3))
    actual = made["module"].get_outputs()[0].asnumpy()
    assert 22 < sqnr_db(model.run(batch.data[0].asnumpy()), actual) < 80
