"""Symbol files and ONNX files of any size, put together from their formats' specifications."""

import json


def variable(name, shape=None):
    attrs = {} if shape is None else {"__shape__": str(tuple(shape))}
    return {"op": "null", "name": name, "attrs": attrs, "inputs": []}


def call(op, *sources, **attrs):
    """`sources` are the numbers of nodes."""
    texts = {key: str(value) for key, value in attrs.items()}
    return {"op": op, "name": "node", "attrs": texts, "inputs": [[s, 0] for s in sources]}


def graph(*nodes):
    return {"nodes": nodes, "heads": [[len(nodes) - 1, 0]]}


def symbol(*nodes):
    return json.dumps({**graph(*nodes), "attrs": {"mxnet_version": ["int", 10901]}}).encode()


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    """A field of a protobuf message, once for each value: a number, a text or a message."""
    encoded = []
    for value in values:
        if isinstance(value, int):
            encoded += [varint(number << 3), varint(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += [varint(number << 3 | 2), varint(len(content)), content]
    return b"".join(encoded)


def onnx_node(op_type, inputs, output="y", **subgraphs):
    """Names are separated by spaces."""
    attributes = [field(1, name) + field(6, g) + field(20, 5) for name, g in subgraphs.items()]
    names = field(1, *inputs.split()) + field(2, output)
    return names + field(4, op_type) + field(5, *attributes)


def onnx_input(name, shape):
    """Of float32."""
    extents = field(1, *(field(1, extent) for extent in shape))
    return field(1, name) + field(2, field(1, field(1, 1) + field(2, extents)))


def onnx_tensor(name, array, shape=None):
    """From float32 or int64. `shape` is what it claims."""
    element_type = {"float32": 1, "int64": 7}[array.dtype.name]
    extents = field(1, *(array.shape if shape is None else shape))
    return extents + field(2, element_type) + field(8, name) + field(9, array.tobytes())


def onnx_graph(nodes, inputs=(), initializers=(), output="y"):
    borders = field(11, *inputs) + field(12, field(1, output))
    return field(1, *nodes) + field(5, *initializers) + borders


def onnx_function(name, *nodes):
    """From x to y."""
    return field(1, name) + field(4, "x") + field(5, "y") + field(7, *nodes)


def onnx_model(nodes, initializers=(), functions=(), shape=(2,), output="y"):
    """With the input x."""
    main = onnx_graph(nodes, [onnx_input("x", shape)], initializers, output)
    return field(1, 8) + field(7, main) + field(8, field(2, 17)) + field(25, *functions)
