"""Models made of mx.rnn's cells: their checkpoints, and their buckets."""

import mxnet as mx
import numpy as np
import pytest

from harness.metrics import sqnr_db
from language_model import CELLS, LanguageModel
from networks import optimized
from support import NETWORK_ROUNDING, assert_close

pytestmark = pytest.mark.filterwarnings("ignore:NTC layout")


@pytest.mark.parametrize("kind", CELLS)
def test_a_checkpoint_with_unpacked_gates_loads(package, kind, tmp_path):
    model = LanguageModel(kind)
    prefix, x = str(tmp_path / "rnn"), model.tokens(6)
    mx.rnn.save_rnn_checkpoint(model.cell, prefix, 0, model.sym_gen(6)[0], model.params, {})
    assert set(mx.model.load_params(prefix, 0)[0]) != set(model.params)
    [actual] = package.Session(package.load(prefix)).run(x).values()
    assert_close(actual, model.run(x), NETWORK_ROUNDING)


@pytest.mark.parametrize(
    ("forget_gate", "message"), [(None, "no array for 'lstm_i2h_bias'"), (3, "do not fit together")]
)
def test_a_bad_gate_is_refused(package, forget_gate, message, tmp_path):
    model = LanguageModel("lstm")
    arrays = model.cell.unpack_weights(model.params)
    del arrays["lstm_i2h_f_bias"]
    if forget_gate:
        arrays["lstm_i2h_f_bias"] = mx.nd.ones(forget_gate)
    mx.model.save_checkpoint(str(tmp_path / "rnn"), 0, model.sym_gen(6)[0], arrays, {})
    with pytest.raises(package.Error, match=message):
        package.load(tmp_path / "rnn")


@pytest.mark.parametrize("calibrates", [False, True])
@pytest.mark.parametrize("kind", ["lstm", "stacked", "fused_gru"])
@pytest.mark.usefixtures("plugin")
def test_one_set_of_weights_and_ranges_serves_every_bucket(package, kind, calibrates, tmp_path):
    model, options = LanguageModel(kind), {}
    if calibrates:
        options["calibration"] = tmp_path / "ranges.json"
        batches = [model.batch(steps) for steps in (6, 3) * 8]
        package.mxnet.calibrate_buckets(model.sym_gen, model.params, {}, batches, *options.values())

    def int8_gen(steps):
        return optimized(model.bucket(steps), **options).symbol, ["data"], ["softmax_label"]

    longest, batch = optimized(model.bucket(6), **options), model.batch(6)
    module = mx.mod.BucketingModule(int8_gen, 6)
    module.bind(batch.provide_data, batch.provide_label, for_training=False)
    module.set_params(longest.params, {})

    for steps in (3, 6, 1, 4):
        module.forward(batch := model.batch(steps), is_train=False)
        expected = np.log(model.run(batch.data[0].asnumpy()))
        actual = module.get_outputs()[0].log().asnumpy()
        centered = [x - x.mean(axis=1, keepdims=True) for x in (expected, actual)]
        assert 22 < sqnr_db(*centered) < 70
    if calibrates:
        other = optimized(model.bucket(4), **options).save(tmp_path / "four-symbol.json")
        assert package.load(other).summary().batch_dependent_nodes == []


@pytest.mark.usefixtures("plugin")
def test_what_was_gathered_on_something_else_is_refused(package, tmp_path):
    model, other = LanguageModel("lstm"), LanguageModel("lstm")
    statistics = package.mxnet.calibrate(model.sym_gen(6)[0], model.params, {}, model.tokens(6))
    statistics.save(tmp_path / "six.npz")
    with pytest.raises(mx.MXNetError, match=r"use requant\.mxnet\.calibrate_buckets"):
        optimized(model.bucket(3), calibration=tmp_path / "six.npz")
    with pytest.raises(ValueError, match=r"End it with \.json"):
        package.mxnet.calibrate_buckets(other.sym_gen, other.params, {}, [], tmp_path / "x.npz")
