"""ONNX files as a whole: their data, borders, branches and functions, and what is refused."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import requant
from onnx_support import assert_same, check, floats, load, make_model, node, run, run_onnxruntime

X = {"x": np.array([[1, 2, 3, 4]], np.float32)}
EYE = np.eye(4, dtype=np.float32)


def save_with_external_weight(folder, location, offset=0):
    proto = make_model(node("MatMul", "x w"), X, {"w": EYE})
    weight = proto.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, str(location), offset, EYE.nbytes)
    weight.ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def test_external_data_past_4_gb(tmp_path, monkeypatch):
    path = save_with_external_weight(tmp_path / "model", "side.bin", offset=2**32)
    with pytest.raises(requant.Error, match=r"side\.bin"):
        requant.load(path)
    with (path.parent / "side.bin").open("wb") as side:
        side.seek(2**32)
        side.write(EYE.tobytes())
    monkeypatch.chdir(tmp_path)
    assert_same(run(requant.load("model/m.onnx"), X)["y"], X["x"])
    monkeypatch.chdir(path.parent)
    assert_same(run(requant.load("m.onnx"), X)["y"], X["x"])
    with (path.parent / "side.bin").open("r+b") as side:
        side.truncate(2**32 + 8)
    with pytest.raises(requant.Error, match=r"side\.bin: it is cut off"):
        requant.load(path)


@pytest.mark.parametrize(
    "location",
    [
        "../model2/w.bin",
        "inner/../../model2/w.bin",
        "{outside}/w.bin",
        "link.bin",
        "link_to_link.bin",
        "linked_folder/w.bin",
        "linked_folder/../model2/w.bin",
        "link.bin\0/../inner",
        "",
    ],
)
def test_external_data_stays_in_the_models_folder(tmp_path, location):
    outside = tmp_path / "model2"  # Its name begins as that of the model's folder.
    outside.mkdir()
    (outside / "w.bin").write_bytes(EYE.tobytes())
    path = save_with_external_weight(tmp_path / "model", location.format(outside=outside))
    (path.parent / "inner").mkdir()
    (path.parent / "link.bin").symlink_to(outside / "w.bin")
    (path.parent / "link_to_link.bin").symlink_to("link.bin")
    (path.parent / "linked_folder").symlink_to(outside)
    with pytest.raises(requant.Error, match=r"not in the model's folder|zero byte"):
        requant.load(path)


def test_external_data_may_lie_below_a_folder_that_is_a_link(tmp_path):
    path = save_with_external_weight(tmp_path / "model", "inner/w.bin")
    (path.parent / "inner").mkdir()
    (path.parent / "inner/w.bin").write_bytes(EYE.tobytes())
    (tmp_path / "latest").symlink_to(path.parent)
    assert_same(run(requant.load(tmp_path / "latest/m.onnx"), X)["y"], X["x"])


def test_model_and_data_may_be_links_into_one_folder(tmp_path):
    path = save_with_external_weight(tmp_path / "blobs", "w.bin")
    (path.parent / "1f3a").write_bytes(EYE.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to(path)
    (tmp_path / "snapshot/w.bin").symlink_to(path.parent / "1f3a")
    assert_same(run(requant.load(tmp_path / "snapshot/m.onnx"), X)["y"], X["x"])
    save_with_external_weight(tmp_path / "blobs", "../blobs/1f3a")
    with pytest.raises(requant.Error, match="not in the model's folder"):
        requant.load(tmp_path / "snapshot/m.onnx")


def test_a_hash_in_its_name_does_not_make_a_file_part_of_a_cache(tmp_path):
    token = tmp_path / ("5e" * 20 + ".json")
    token.write_bytes(EYE.tobytes())
    path = save_with_external_weight(tmp_path / "model", "w.bin")
    (path.parent / "w.bin").symlink_to(token)
    with pytest.raises(requant.Error, match="not in the model's folder"):
        requant.load(path)


@pytest.mark.parametrize(
    "entry",
    [
        "blobs/c8/c8" + "5e" * 31,
        ".dvc/cache/files/md5/0a/" + "b1" * 15,
        ".git/annex/objects/Xk/9f" + f"/MD5E-s64--{'b1' * 16}.bin" * 2,
    ],
)
def test_external_data_may_be_a_link_into_a_cache(tmp_path, entry):
    (tmp_path / entry).parent.mkdir(parents=True)
    (tmp_path / entry).write_bytes(EYE.tobytes())
    path = save_with_external_weight(tmp_path / "model", "w.bin")
    (path.parent / "w.bin").symlink_to(tmp_path / entry)
    assert_same(run(requant.load(path), X)["y"], X["x"])
    with pytest.raises(requant.Error, match="not in the model's folder"):
        requant.load(save_with_external_weight(tmp_path / "other", f"../{entry}"))


def test_float16_quantizes_as_its_float32_copy(tmp_path):
    weight = np.array([[1, -0.5], [1e-6, 0]], np.float16)
    files = []
    for dtype in (np.float16, np.float32):
        feed = {"x": np.ones((1, 2), dtype)}
        proto = make_model(node("Gemm", "x w", transB=1), feed, {"w": weight.astype(dtype)})
        int8 = requant.quantize(load(proto), [feed])
        np.testing.assert_allclose(run(int8, feed)["y"], [[0.5, 1e-6]], rtol=0.03)
        symbol, params = int8.save(tmp_path / "x-symbol.json")
        files.append((json.loads(symbol.read_text())["nodes"], params.read_bytes()))
    assert files[0] == files[1]


@pytest.mark.parametrize(
    "name",
    [
        "FLOAT",
        "FLOAT16",
        "BFLOAT16",
        "DOUBLE",
        "INT8",
        "UINT16",
        "INT32",
        "UINT32",
        "INT64",
        "BOOL",
    ],
)
def test_elements_in_typed_fields(name):
    values = [True, False] if name == "BOOL" else [3, 100] if "U" in name else [-3, 100]
    value = helper.make_tensor("v", getattr(TensorProto, name), [2], values)
    assert run(load(make_model(node("Constant", "", value=value), {})), {})["y"].tolist() == values


def test_inputs_and_outputs_keep_names_order_and_types():
    feed = {"z": floats(2, 3), "unread": np.array([True]), "a": np.arange(3), "w": floats(3)}
    nodes = [node("Identity", "a", "second"), node("Mul", "z w", "first")]
    options = {"outputs": ["second", "first", "z"], "shapes": {"z": ["batch", None]}}
    model = load(make_model(nodes, feed, {"w": feed["w"]}, **options))
    assert [(i.name, i.dtype, i.shape) for i in model.inputs] == [
        ("z", np.float32, (None, None)),
        ("unread", np.bool_, (1,)),
        ("a", np.int64, (3,)),
    ]
    weight = feed.pop("w")
    results = run(model, feed)
    assert list(results) == options["outputs"]
    assert_same(results["first"], feed["z"] * weight)
    assert_same(results["second"], feed["a"])


def test_shapes_replace_those_of_the_file():
    proto = make_model(node("MatMul", "x w"), X, {"w": floats(4, 2)}, shapes={"x": ["n", 4]})
    assert load(proto).outputs[0].shape == (None, 2)
    assert load(proto, shapes={"x": (5, 3, 4)}).outputs[0].shape == (5, 3, 2)
    with pytest.raises(requant.Error, match="'data', which is not an input"):
        load(proto, shapes={"data": (1, 4)})


def test_outputs_cut_off_what_is_not_supported():
    nodes = [node("Relu", "x", "r", name="act"), node("Decode", "r size", domain="other")]
    proto = make_model(nodes, {**X, "size": np.array(3)})
    for name in ("act", "r"):
        assert_same(run(load(proto, outputs=[name]), {"x": -X["x"]})["r"], 0 * X["x"])
    with pytest.raises(requant.Error, match="no tensor or node 'head'"):
        load(proto, outputs=["head"])


def test_layers_are_excluded_by_their_names_in_the_file():
    nodes = [
        node("MatMul", "x w", "h", name="/fc1/MatMul"),
        node("Add", "h b", "hb", name="/fc1/Add"),
        node("Gemm", "hb w", alpha=2.0),
    ]
    model = load(make_model(nodes, X, {"w": floats(4, 4), "b": floats(4)}))
    summary = requant.quantize(model, [X], exclude=["/fc1/MatMul"]).summary()
    assert (summary.float_layers, summary.int8_layers) == (["/fc1/MatMul"], ["y"])


def branch(*nodes):
    return helper.make_graph(nodes, "branch", [], [onnx.ValueInfoProto(name=nodes[-1].output[0])])


def choice(condition, output, then, otherwise):
    return node("If", condition, output, then_branch=branch(then), else_branch=branch(otherwise))


@pytest.mark.parametrize("declaring", ["then_branch", "else_branch"])
def test_a_rank_that_one_branch_declares_does_not_hold_in_the_other(declaring):
    flat = branch(node("Flatten", "x", "t"), node("Softmax", "t", "a"))
    flat.value_info.append(helper.make_tensor_value_info("t", onnx.TensorProto.FLOAT, [2, 12]))
    whole = branch(node("Relu", "x", "t"), node("Softmax", "t", "b"))
    branches = {"then_branch": whole, "else_branch": whole} | {declaring: flat}
    feed = {"x": floats(2, 3, 4), "c": np.array(declaring == "else_branch")}
    check(node("If", "c", **branches), feed, opset=11, shapes={"x": None})


@pytest.mark.parametrize(
    ("last", "constants"),
    [
        (node("Softmax", "t"), {}),
        (node("Slice", "t one two last"), {"one": [1], "two": [2], "last": [-1]}),
    ],
)
def test_a_stale_rank_does_not_change_the_result(last, constants):
    feed = {"x": floats(2, 3, 4)}
    proto = make_model(
        [node("Relu", "x", "t"), last], feed, constants, opset=11, shapes={"x": None}
    )
    expected = run_onnxruntime(proto, feed)["y"]
    proto.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [2, 12]))
    assert_same(run(load(proto), feed)["y"], expected)


@pytest.mark.parametrize(
    ("last", "opset"),
    [
        (node("BatchNormalization", "t g g g g", "y m v", training_mode=1), 17),
        (node("LayerNormalization", "t g", "y m", axis=1), 17),
        (node("Attention", "t t t", q_num_heads=1, kv_num_heads=1), 23),
    ],
)
def test_a_rank_that_is_only_declared_is_checked_in_each_run(last, opset):
    fitting, other = {"x": floats(2, 3, 3)}, {"x": floats(2, 3, 3, 1)}
    nodes = [node("Relu", "x", "t"), last]
    proto = make_model(nodes, fitting, {"g": floats(3)}, opset=opset, shapes={"x": None})
    proto.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [2, 3, 3]))
    model = load(proto)
    assert_same(run(model, fitting)["y"], run_onnxruntime(proto, fitting)["y"])
    with pytest.raises(requant.Error, match="was read for one of rank 3"):
        run(model, other)


@pytest.mark.parametrize("is_listed_as_input", [False, True])
def test_text_is_an_error_only_where_it_is_needed(is_listed_as_input):
    words = helper.make_tensor("words", TensorProto.STRING, [1], [b"cat"])
    nodes = [node("Relu", "x", "r"), node("Constant", "", "more", value=words)]
    proto = make_model([*nodes, node("Identity", "words")], X, outputs=["r", "y"])
    proto.graph.initializer.append(words)
    if is_listed_as_input:
        proto.graph.input.append(helper.make_tensor_value_info("words", TensorProto.STRING, [1]))
    with pytest.raises(requant.Error, match=r"'words'.*element type, number 8"):
        load(proto)
    del proto.graph.output[1]
    assert_same(run(load(proto), X)["r"], X["x"])


def test_the_sizes_of_a_split_must_add_up():
    split = node("Split", "x sizes", "a b", axis=1)
    model = load(make_model(split, X, {"sizes": [1, 2]}, shapes={"x": [1, "n"]}))
    assert_same(run(model, {"x": X["x"][:, :3]})["b"], X["x"][:, 1:3])
    with pytest.raises(requant.Error, match="add up to 3, not to the extent 4"):
        run(model, X)


def test_a_constant_past_the_budget_is_left_to_the_run():
    nodes = [node("Expand", "one side", "large"), node("Add", "x large", "sum")]
    nodes.append(node("ReduceMax", "sum", keepdims=0))
    check(nodes, X, {"one": np.float32(1), "side": [2**22 + 2**12, 4]})


def test_each_branch_rescales_an_input_for_its_own_samples():
    sizes = {True: np.float32([1, 0.01]), False: np.float32([0.01, 1])}
    weights = {f"w{c}": np.diag(1 / size).reshape(2, 2, 1, 1) for c, size in sizes.items()}
    feeds = [
        {"x": floats(8, 2, 8, 8, seed=seed) * size.reshape(2, 1, 1), "c": np.array(c)}
        for seed in range(3)
        for c, size in sizes.items()
    ]
    both = choice("c", "y", node("Conv", "x wTrue", "a"), node("Conv", "x wFalse", "b"))
    proto = make_model(both, feeds[0], weights)
    int8 = requant.quantize(load(proto), feeds)
    assert len(int8.summary().int8_layers) == 2
    for feed in feeds[:2]:
        np.testing.assert_allclose(
            run(int8, feed)["y"], run_onnxruntime(proto, feed)["y"], atol=0.1
        )


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
@pytest.mark.parametrize("is_constant", [False, True])
def test_nested_branches_read_the_names_around_them(outer, inner, is_constant):
    nested = choice("inner", "t", node("MatMul", "r w", "u"), node("Neg", "x", "u"))
    nodes = [node("Relu", "x", "r"), choice("outer", "y", nested, node("Identity", "r", "t"))]
    feed, constants = {"x": floats(2, 4), "inner": np.array(inner)}, {"w": floats(4, 3)}
    (constants if is_constant else feed)["outer"] = np.array(outer)
    assert check(nodes, feed, constants)["_requant_if"] == (int(outer) if is_constant else 2)


def test_rank_is_known_after_a_branch_and_a_size_that_the_data_decides():
    nodes = [
        choice("c", "chosen", node("Relu", "x", "t"), node("Neg", "x", "t")),
        node("Slice", "chosen start end", "rows"),
        node("LayerNormalization", "rows gamma", axis=1),
    ]
    feed = {"x": floats(5, 4), "c": np.array(False), "end": np.array([3])}
    assert "LayerNorm" in check(nodes, feed, {"start": np.array([0]), "gamma": floats(4)})


def function(name, *nodes, **fields):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, ["a"], ["b"], nodes, opsets, **fields)


def test_functions_are_inlined():
    leaky = node("LeakyRelu", "t", "b")
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leaky.attribute[0].ref_attr_name = "slope"
    default = [helper.make_attribute("slope", 0.5)]
    functions = [
        function("Act", node("Neg", "a", "t"), leaky, attribute_protos=default),
        function("Act", node("Abs", "a", "b"), overload="abs"),
        function(
            "Block",
            node("Act", "a", "t", domain="local", slope=0.25),
            node("Act", "t", "b", domain="local"),
        ),
    ]
    nodes = [
        node("Block", "x", "t", domain="local"),
        node("Block", "t", "u", domain="local"),
        node("Act", "u", domain="local", overload="abs"),
    ]
    check(nodes, {"x": floats(3, 4)}, functions=functions, outputs=["u", "y"])


def test_calls_share_a_functions_tensor_and_may_hand_on_a_graph():
    choose = node("If", "c", "b", else_branch=branch(node("Add", "a k", "sum")))
    choose.attribute.append(helper.make_attribute_ref("then_branch", onnx.AttributeProto.GRAPH))
    choose.attribute[-1].ref_attr_name = "then_branch"
    constant = node("Constant", "", "k", value=onnx.numpy_helper.from_array(X["x"]))
    condition = node("Cast", "a", "c", to=TensorProto.BOOL)
    functions = [function("F", constant, condition, choose, attributes=["then_branch"])]
    calls = [
        node("F", source, result, domain="local", then_branch=branch(node("Neg", "x", "n")))
        for source, result in [("off", "first"), ("on", "second"), ("off", "third")]
    ]
    feed = {"x": floats(4), "on": np.float32([1]), "off": np.float32([0])}
    outputs = ["first", "second", "third"]
    results = run(load(make_model(calls, feed, functions=functions, outputs=outputs)), feed)
    for name, expected in zip(outputs, [X["x"], -feed["x"], X["x"]], strict=True):
        assert_same(results[name], expected)


def test_nodes_may_be_out_of_order():
    proto = make_model([node("Neg", "r"), node("Relu", "x", "r")], X, outputs=["y"])
    assert_same(run(load(proto), X)["y"], run_onnxruntime(proto, X)["y"])


def test_every_missing_operator_is_named_at_once():
    nodes = [
        node("Det", "x", "d"),
        node("Unread", "x", "nothing"),
        choice("c", "y", node("Warp", "d", "t", domain="other"), node("Det2", "d", "t")),
    ]
    with pytest.raises(requant.Error, match=r"supported: 'Det', 'Det2'(,| and) 'other\.Warp'\. "):
        load(make_model(nodes, {**X, "c": np.array(True)}))


def damaged(change):
    proto = make_model(node("MatMul", "x w"), X, {"w": EYE})
    change(proto.graph.initializer[0])
    return proto


RECURSIVE = [function("F", node("F", "a", "b", domain="local"))]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (b"", "no ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (make_model(node("Relu", "x"), X).SerializeToString()[:-12], "cut off"),
        (make_model(node("Relu", "x"), X, opset=6), "opset is 6"),
        (make_model(node("Relu", "z"), X), "no tensor 'z'"),
        (make_model(node("MatMul", "x"), X), "input 1 is missing"),
        (make_model([node("Neg", "y", "t"), node("Neg", "t")], X), "cycle"),
        (make_model([node("Neg", "t", "t"), node("Neg", "x")], X), "cycle"),
        (make_model(choice("x", "y", node("Neg", "y", "t"), node("Neg", "x", "t")), X), "cycle"),
        (make_model([node("Neg", "x"), node("Relu", "x")], X), "two nodes write"),
        (make_model(node("F", "x", domain="local"), X, functions=RECURSIVE), "calls itself"),
        (damaged(lambda w: w.dims.append(2**40)), "tensor 'w'"),
        (damaged(lambda w: w.dims.append(-1)), "tensor 'w'"),
        (damaged(lambda w: w.ClearField("raw_data")), "has 0 elements"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_refused(model, words):
    with pytest.raises(requant.Error, match=rf"model\.onnx: .*{words}"):
        load(model)


def test_damaged_bytes_never_crash():
    nodes = [
        node("Conv", "x w", "c", pads=[1, 0, 1, 2], strides=[2, 1]),
        node("MaxPool", "c", "p", kernel_shape=[2, 2]),
        node("MatMul", "p m"),
    ]
    feed = {"x": floats(1, 1, 5, 3)}
    constants = {"w": floats(1, 1, 2, 2), "m": floats(3, 1)}
    data = make_model(nodes, feed, constants).SerializeToString()
    refused = 0
    for place in range(len(data)):
        for byte in (0, 3, 127):
            try:
                run(load(data[:place] + bytes([byte]) + data[place + 1 :]), feed)
            except (requant.Error, UnicodeDecodeError):
                refused += 1
    assert len(data) < refused < 3 * len(data)
