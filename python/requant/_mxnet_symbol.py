"""MXNet's symbols as linked nodes, which can be edited."""

import json
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

# MXNet is imported only when it is needed, and has no annotations.
Symbol: TypeAlias = Any
Arrays: TypeAlias = dict[str, Any]


@dataclass(eq=False)
class Node:
    op: str
    name: str
    attrs: dict[str, str] = field(default_factory=dict)
    inputs: list["Edge"] = field(default_factory=list)
    subgraphs: list[Any] = field(default_factory=list)
    """As JSON has them."""

    @property
    def is_variable(self) -> bool:
        return self.op == "null"

    @property
    def is_fused(self) -> bool:
        """Whether it is one of MXNet's fused operators, in float."""
        is_quantized = self.attrs.get("quantized", "").lower() in ("true", "1")
        return self.op.startswith("_sg_") and len(self.subgraphs) == 1 and not is_quantized


Edge: TypeAlias = tuple[Node, int]


def _parse(graph: Mapping[str, Any]) -> tuple[list[Node], list[Edge]]:
    nodes: list[Node] = []
    for node in graph["nodes"]:
        inputs = [(nodes[entry[0]], entry[1]) for entry in node["inputs"]]
        attrs = dict(node.get("attrs", {}))
        nodes.append(Node(node["op"], node["name"], attrs, inputs, node.get("subgraphs", [])))
    return nodes, [(nodes[entry[0]], entry[1]) for entry in graph["heads"]]


def heads_of(symbol_json: str) -> list[Edge]:
    return _parse(json.loads(symbol_json))[1]


def nodes_of(heads: Iterable[Edge]) -> list[Node]:
    """All that the heads need, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node, _ in reversed(list(heads))]
    while stack:
        node, has_its_inputs = stack.pop()
        if has_its_inputs:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((source, False) for source, _ in reversed(node.inputs))
    return order


def nodes_after(nodes: Sequence[Node], test: Callable[[Node], bool]) -> set[Node]:
    """Those that pass the test, and all that are computed from them."""
    found: set[Node] = set()
    for node in nodes:
        if test(node) or any(source in found for source, _ in node.inputs):
            found.add(node)
    return found


def redirect(nodes: Iterable[Node], replacements: Mapping[Edge, Edge]) -> None:
    for node in nodes:
        node.inputs = [replacements.get(edge, edge) for edge in node.inputs]


def to_symbol(heads: Sequence[Edge]) -> Symbol:
    import mxnet as mx

    nodes = nodes_of(heads)
    ids = {node: place for place, node in enumerate(nodes)}

    def entries(edges: Sequence[Edge]) -> list[list[int]]:
        return [[ids[node], index, 0] for node, index in edges]

    graph = {
        "nodes": [
            {"op": node.op, "name": node.name, "attrs": node.attrs, "inputs": entries(node.inputs)}
            | ({"subgraphs": node.subgraphs} if node.subgraphs else {})
            for node in nodes
        ],
        "arg_nodes": [ids[node] for node in nodes if node.is_variable],
        "heads": entries(heads),
        "attrs": {"mxnet_version": ["int", 10901]}
        | ({"is_np_shape": ["int", 1]} if mx.is_np_shape() else {}),
    }
    return mx.sym.load_json(json.dumps(graph, ensure_ascii=False))


def members_of(fused: Node) -> list[str]:
    """The names of the nodes in a fused one. The last gives its result."""
    return [node["name"] for node in fused.subgraphs[0]["nodes"] if node["op"] != "null"]


def unfuse(heads: Sequence[Edge]) -> None:
    """Turns each fused node into a copy of what the nodes of its subgraph compute."""
    for fused in nodes_of(heads):
        if not fused.is_fused:
            continue
        inner, results = _parse(fused.subgraphs[0])
        variables = [(node, 0) for node in inner if node.is_variable]
        if len(results) == 1 and len(variables) == len(fused.inputs):
            redirect(inner, dict(zip(variables, fused.inputs, strict=True)))
            fused.op, fused.attrs, fused.inputs, fused.subgraphs = "_copy", {}, results, []


def to_block(symbol: Symbol, inputs: Sequence[str], params: Arrays) -> Any:
    import mxnet as mx

    variables = [mx.sym.var(name) for name in inputs]
    if mx.is_np_array():
        symbol = symbol.as_np_ndarray()
        variables = [variable.as_np_ndarray() for variable in variables]
        params = {name: array.as_np_ndarray() for name, array in params.items()}
    with warnings.catch_warnings():
        # Gluon wants the inputs' types only to infer the parameters', which come with the arrays.
        warnings.filterwarnings("ignore", "Cannot decide type")
        block = mx.gluon.SymbolBlock(symbol, variables)
    block.collect_params().setattr("grad_req", "null")
    block.collect_params().load_dict(params, mx.cpu(), cast_dtype=True, dtype_source="saved")
    return block
