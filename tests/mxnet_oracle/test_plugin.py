"""Stock MXNet hands its layers to requant, through optimize_for."""

import subprocess
import sys
import time

import mxnet as mx
import numpy as np
import pytest
from mxnet.gluon import nn

from harness.checkpoint import Checkpoint
from harness.inference import run
from harness.metrics import sqnr_db
from harness.models import MODELS, pretrained
from networks import (
    DATA,
    IMAGE,
    NETWORKS,
    S,
    Swirl,
    conv,
    dense,
    network,
    operators,
    optimized,
    relu,
    swirl,
)
from networks import seeded_network as seeded
from trained import TRAINED

pytestmark = pytest.mark.usefixtures("plugin")


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.ptp(theirs) > 0
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_gives_what_requant_alone_gives(package, name, tmp_path):
    subject = network(name)
    model = package.load(subject.model.save(tmp_path / "float-symbol.json"))
    statistics = package.calibrate(model, subject.calibration[:8], batch_size=8)
    statistics.save(tmp_path / "statistics.npz")
    for options, alone in [
        ({}, {"method": "none"}),
        ({"calibration": tmp_path / "statistics.npz"}, {"statistics": statistics}),
    ]:
        fast = optimized(subject.model, shape_dict={"data": subject.calibration.shape}, **options)
        assert set(operators(fast.symbol)) == {"_requant_part", "_copy"}
        outputs = fast.run(subject.feed)
        expected = package.Session(package.quantize(model, **alone)).run(subject.feed)
        assert_same(outputs, expected.values())
        assert subject.closeness(outputs) > 20


@pytest.mark.parametrize("name", [name for name in TRAINED if "int8w" not in name])
def test_a_published_model_takes_the_programs_statistics(requant, name, tmp_path):
    symbol_file, params_file = pretrained(name)()
    data = TRAINED[name][0]("calibration", 2).data
    np.save(tmp_path / "x.npy", data)
    source, statistics = [symbol_file, "--params", params_file], tmp_path / "statistics.npz"
    requant("calibrate", *source, "--calib", tmp_path / "x.npy", "-o", statistics)
    requant("quantize", *source, "--stats", statistics, "-o", tmp_path / "int8-symbol.json")
    model = Checkpoint.load(symbol_file, params_file)
    fast = optimized(model, calibration=statistics)
    assert fast.symbol.list_outputs() == model.symbol.list_outputs()
    expected = run(requant, tmp_path / "int8-symbol.json", feed={"data": data})
    assert_same(fast.run({"data": data}), expected.values())


def test_resnet50_with_a_file_of_ranges(package, tmp_path):
    resnet = MODELS["resnet50"]
    data = resnet.samples("calibration", 1).data
    model, ranges = package.load(resnet.files()[0]), tmp_path / "ranges.json"
    package.quantize(model, data, method="naive", save_ranges=ranges)
    fast = optimized(resnet.checkpoint(), calibration=ranges)
    [stored] = fast.params.values()
    assert stored.size < 0.3 * resnet.files()[1].stat().st_size
    expected = package.Session(package.quantize(model, ranges=ranges)).run(data)
    assert_same(fast.run({"data": data}), expected.values())


def around_custom_operators(x):
    """Two parts, the second of which also reads the first, and an end without any layer."""
    first = relu(S.BatchNorm(conv(swirl(x)), fix_gamma=False))
    second = dense(relu(conv(swirl(first)) + first))
    return S.Group([S.tanh(swirl(second)), first])


def test_what_requant_cannot_run_stays_in_mxnet(package, tmp_path):
    model = seeded(around_custom_operators)
    batches = mx.io.NDArrayIter(DATA, batch_size=5)
    statistics = package.mxnet.calibrate(model.symbol, model.arguments(), model.states(), batches)
    assert statistics.samples == len(DATA)
    statistics.save(tmp_path / "statistics.npz")
    for options in [{}, {"calibration": tmp_path / "statistics.npz"}]:
        fast = optimized(model, shape_dict={"data": DATA.shape}, **options)
        assert operators(fast.symbol) == [
            *["Custom", "_requant_part"] * 2,
            "Custom",
            "tanh",
            "_copy",
        ]
        for expected, actual in zip(
            model.run({"data": DATA}), fast.run({"data": DATA}), strict=True
        ):
            assert 22 < sqnr_db(expected, actual) < 60
    # Only fixed ranges make a sample's result the same in any batch.
    assert_same([x[:1] for x in fast.run({"data": DATA})], fast.run({"data": DATA[:1]}))


def test_calibration_sees_what_a_custom_operator_makes_of_a_layers_output(package, tmp_path):
    """MXNet's layers write oneDNN's layouts, and its Custom nodes run on a thread of their own."""
    model = seeded(around_custom_operators)
    path, files = tmp_path / "statistics.npz", set()
    for _ in range(10):
        batches = mx.io.NDArrayIter(DATA, batch_size=2)
        package.mxnet.calibrate(model.symbol, model.arguments(), model.states(), batches).save(path)
        files.add(path.read_bytes())
    assert len(files) == 1


def in_float64(x):
    wide = S.cast(dense(x), "float64")
    return dense(S.cast((wide + 1e9) - 1e9, "float32"))


def in_a_loop(x):
    rows = dense(x)
    sums, _ = S.contrib.foreach(lambda row, total: (total + row,) * 2, rows, S.zeros(24))
    return dense(sums)


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (in_float64, "_plus_scalar"),
        (lambda x: dense(S.Dropout(dense(x), p=0, mode="always")), "Dropout"),
        (lambda x: conv(S.Correlation(conv(x), conv(x))), "Correlation"),
        (in_a_loop, "_foreach"),
    ],
)
def test_other_types_attributes_and_operators_stay_in_mxnet(build, left):
    model = seeded(build)
    fast = optimized(model, shape_dict={"data": DATA.shape}, type_dict={"data": np.float32})
    assert operators(fast.symbol).count("_requant_part") == 2
    assert left in operators(fast.symbol)
    assert sqnr_db(*model.run({"data": DATA}), *fast.run({"data": DATA})) > 22


@pytest.mark.parametrize(
    ("middle", "left"),
    [
        (lambda x: x + S.arange(0, step=0.01, infer_range=True), "_arange"),
        (lambda x: x + S.clip(x, 0.01, -0.01), "clip"),
    ],
)
def test_a_node_that_cannot_run_stays_also_where_shapes_are_unknown(middle, left):
    model = seeded(lambda x: dense(middle(dense(x).reshape(-1)).reshape((1, -1))))
    fast = optimized(model)
    assert left in operators(fast.symbol)
    assert sqnr_db(*model.run({"data": DATA}), *fast.run({"data": DATA})) > 22


@pytest.mark.parametrize("filled", [S.ones, lambda shape: S.full(shape, 2)])
def test_a_constant_whose_batch_mxnet_infers(filled):
    model = seeded(lambda x: dense(x) * filled((0, 24)))
    assert sqnr_db(*model.run({"data": DATA}), *optimized(model).run({"data": DATA})) > 22


def test_several_inputs_in_the_layout_of_mxnets_own_kernels():
    def build(x):
        fused = S.Group([conv(x, channels=16) for _ in range(5)]).get_backend_symbol("MKLDNN")
        return dense(S.concat(*fused))

    model = seeded(build)
    fast = optimized(model, shape_dict={"data": DATA.shape})
    assert operators(fast.symbol) == [*["_sg_mkldnn_conv"] * 5, "_requant_part", "_copy"]
    assert sqnr_db(*model.run({"data": DATA}), *fast.run({"data": DATA})) > 22


def test_a_module_runs_it_and_a_checkpoint_keeps_it(package, tmp_path):
    model = seeded(lambda x: S.SoftmaxOutput(dense(relu(conv(x))), name="softmax"))
    fast = optimized(model)
    module = mx.mod.Module(fast.symbol)
    module.bind([("data", DATA.shape)], [("softmax_label", (len(DATA),))], for_training=False)
    module.set_params(fast.params, {})
    expected = module.predict(mx.io.NDArrayIter(DATA, batch_size=len(DATA))).asnumpy()
    assert sqnr_db(*model.run({"data": DATA}), expected) > 22
    module.save_checkpoint(str(tmp_path / "fast"), 0)
    np.save(tmp_path / "x.npy", DATA)
    # Without the package, and so as in any other language.
    script = f"""
import mxnet as mx, numpy as np
mx.library.load({package.mxnet.library_path()!r}, verbose=False)
symbol, args, _ = mx.model.load_checkpoint("fast", 0)
data = mx.nd.array(np.load("x.npy"))
np.save("y.npy", symbol.eval(data=data, softmax_label=data[:, 0, 0, 0], **args)[0].asnumpy())
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], cwd=tmp_path, check=True)
    assert_same([np.load(tmp_path / "y.npy")], [expected])


@pytest.mark.parametrize("static", [False, True])
def test_gluon(package, static, tmp_path):
    net = nn.HybridSequential()
    with net.name_scope():
        net.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.PReLU(), nn.GlobalAvgPool2D(), nn.Dense(5))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    x = mx.nd.array(DATA)
    net(x)
    net.export(str(tmp_path / "float"))
    model = package.load(tmp_path / "float-symbol.json")
    statistics = package.calibrate(model, DATA)
    statistics.save(tmp_path / "statistics.npz")
    alone = package.Session(package.quantize(model, statistics=statistics))

    options = {"static_alloc": static, "static_shape": static}
    net.optimize_for(x, backend="requant", calibration=tmp_path / "statistics.npz", **options)
    net.export(str(tmp_path / "fast"))
    files = [str(tmp_path / name) for name in ("fast-symbol.json", "fast-0000.params")]
    again = mx.gluon.SymbolBlock.imports(files[0], ["data"], files[1])
    for data in (DATA[::-1], DATA[:3, :, :9], DATA):
        for block in (net, again):
            assert_same([block(mx.nd.array(data)).asnumpy()], alone.run(data).values())


class Selective(mx.gluon.HybridBlock):
    """Its second layer reads as many rows as the data decides."""

    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.first, self.second = nn.Dense(6, in_units=12), nn.Dense(4, in_units=6)

    def hybrid_forward(self, f, x):
        return self.second(f.contrib.boolean_mask(self.first(x), x.max(axis=1) > 1.5))


def test_a_shape_that_depends_on_data():
    net, x = Selective(), mx.nd.array(DATA[:, 0, 0])
    net.initialize(mx.init.Xavier())
    expected = net(x).asnumpy()
    assert 0 < len(expected) < len(x)
    net.optimize_for(x, backend="requant")
    assert 22 < sqnr_db(expected, net(x).asnumpy()) < 60


def dense_layer(name, inputs, outputs):
    weight = np.random.default_rng(outputs).standard_normal((outputs, inputs))
    layer = {"num_hidden": outputs, "no_bias": True, "name": name}
    return lambda x: mx.sym.FullyConnected(x, **layer), {f"{name}_weight": mx.nd.array(weight)}


def test_a_bound_symbol_with_a_shape_that_depends_on_data():
    (first, args), (second, more) = dense_layer("first", 12, 6), dense_layer("second", 6, 4)
    data, x = mx.sym.var("data"), mx.nd.array(DATA[:, 0, 0])
    symbol = second(mx.sym.contrib.boolean_mask(first(data), data.max(axis=1) > 1.5))
    args |= more
    expected = symbol.eval(data=x, **args)[0].asnumpy()
    fast = symbol.optimize_for("requant", args, {})
    assert 22 < sqnr_db(expected, fast.eval(data=x, **args)[0].asnumpy()) < 60


def test_outputs_of_one_node_keep_apart_by_name():
    layer, args = dense_layer("fc", 12, 6)
    symbol = mx.sym.split(layer(mx.sym.var("data")), num_outputs=2, name="half")
    fast = symbol.optimize_for("requant", args, {})
    assert len(set(fast.list_outputs())) == 2


def test_a_misspelled_data_name_is_refused():
    layer, args = dense_layer("fc", 12, 6)
    with pytest.raises(mx.MXNetError, match="data_names has 'dta'"):
        layer(mx.sym.var("data")).optimize_for("requant", args, {}, data_names=["dta"])


def test_gluon_in_numpy_mode():
    mx.npx.set_np()
    try:
        net, x = nn.HybridSequential(), mx.np.array(DATA)
        net.add(nn.Conv2D(8, 3, activation="relu"), nn.BatchNorm(), nn.MaxPool2D(), nn.Dense(5))
        net.initialize(mx.init.Xavier())
        expected = net(x).asnumpy()
        net.optimize_for(x, backend="requant")
        assert 22 < sqnr_db(expected, net(x).asnumpy()) < 60
    finally:
        mx.npx.reset_np()


def test_a_sparse_input_stays_in_mxnet():
    weight, rows = S.var("weight", shape=(12, 6)), DATA[:, 0, 0].clip(0)
    model = seeded(lambda x: dense(S.dot(S.var("data", stype="csr"), weight)), rows)
    fast = optimized(model, shape_dict={"data": rows.shape})
    [actual] = fast.symbol.eval(data=mx.nd.array(rows).tostype("csr"), **fast.params)
    assert sqnr_db(*model.run({"data": rows}), actual.asnumpy()) > 22


def test_the_data_among_the_arguments_stays_an_input():
    def build(x):
        return dense(S.broadcast_mul(x, S.var("gain", shape=(1, *IMAGE))))

    model = seeded(build)
    with_data = Checkpoint(model.symbol, model.params | {"data": mx.nd.zeros(DATA.shape)})
    for options, kept in [({}, ["data", "gain"]), ({"data_names": ["data"]}, ["data"])]:
        fast = optimized(with_data, **options)
        assert fast.symbol.list_arguments()[:-1] == kept
        assert sqnr_db(*model.run({"data": DATA}), *fast.run({"data": DATA})) > 22


def test_weights_that_mxnet_is_still_computing():
    model = seeded(dense)
    late = dict(model.params)
    for _ in range(200):
        late = {name: -array for name, array in late.items()}
    actual = optimized(Checkpoint(model.symbol, late)).run({"data": DATA})
    assert_same(actual, optimized(model).run({"data": DATA}))


def test_mxnet_has_finished_its_work_before_it_takes_the_arrays(monkeypatch):
    """Or its engine and its call of the pass may both allocate a new array."""
    finished, finished_at_the_call = [], []
    forward, call = Swirl.forward, mx.base._LIB.MXOptimizeForBackend

    def slow_forward(*args, **options):
        time.sleep(0.2)
        forward(*args, **options)
        finished.append(True)

    def observed_call(*args):
        finished_at_the_call.extend(finished)
        return call(*args)

    monkeypatch.setattr(Swirl, "forward", slow_forward)
    monkeypatch.setattr(mx.base._LIB, "MXOptimizeForBackend", observed_call)
    model = seeded(dense)
    args = model.arguments()
    args = {name: mx.nd.Custom(x, op_type="swirl") if x.ndim > 1 else x for name, x in args.items()}
    model.symbol.optimize_for("requant", args, {})
    assert finished_at_the_call == [True]


def test_excluded_layers_stay_in_float():
    model = seeded(lambda x: dense(relu(conv(x))))
    fast = optimized(model, exclude=["convolution0"], exclude_ops="FullyConnected")
    assert sqnr_db(*model.run({"data": DATA}), *fast.run({"data": DATA})) > 90


def test_a_symbol_without_layers_is_left_alone(capfd):
    model = seeded(lambda x: S.broadcast_mul(x, S.var("weight", shape=(1, *IMAGE))))
    assert operators(optimized(model).symbol) == ["broadcast_mul"]
    assert "no float32 layer" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibraton": "x.npz"}, "the option 'calibraton' is unknown"),
        ({"calibration": "absent.npz"}, "absent.npz"),
        ({"method": "entropy"}, "there is no calibration data"),
        ({"threads": "many"}, "threads is 'many'"),
        ({"exclude": ["absent"]}, "'absent'"),
    ],
)
def test_a_bad_option_raises(options, message):
    with pytest.raises(mx.MXNetError, match=message):
        optimized(seeded(dense), **options)


def test_missing_weights_and_foreign_statistics_raise(package, tmp_path):
    model, other = seeded(dense), seeded(conv)
    with pytest.raises(mx.MXNetError, match="Give optimize_for the parameters"):
        model.symbol.optimize_for("requant")
    package.mxnet.calibrate(other.symbol, other.params, {}, DATA).save(tmp_path / "other.npz")
    with pytest.raises(mx.MXNetError, match="of another model"):
        optimized(model, calibration=tmp_path / "other.npz")


def test_an_error_in_a_run_raises():
    fast = optimized(seeded(lambda x: dense(x, 7)))
    [stored] = fast.params.values()
    stored[-1] += 1
    with pytest.raises(mx.MXNetError, match="the stored model is damaged"):
        fast.run({"data": DATA})
    stored[-1] -= 1
    assert fast.run({"data": DATA})[0].shape == (len(DATA), 7)
