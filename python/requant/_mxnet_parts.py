"""The parts of a symbol that requant runs, and the data that reaches them."""

import functools
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from requant import _core
from requant._binding import prefix
from requant._errors import invalid_input
from requant._model import Model, input_names, model_from_bytes
from requant._mxnet_symbol import Arrays, Edge, Node, Symbol, heads_of, nodes_of, to_symbol

STAY_MARK = "__requant_stays__"
"""A node with this attribute is in no part."""


def library_path() -> str:
    """What `mx.library.load` takes, to add the backend "requant" and the quantized operators.

    From then on, `optimize_for` with that backend first waits for MXNet's pending work.
    """
    if "mxnet" in sys.modules:
        _wait_before_passes()
    return str(prefix / "lib" / "librequant_mxnet.so")


@functools.cache
def _wait_before_passes() -> None:
    """MXNet takes the arrays' addresses before it calls a pass. If its engine begins to write a new
    array just then, each of the two allocates it, and the weights are lost without a sign.
    """
    import mxnet as mx

    optimize_for = mx.sym.Symbol.optimize_for

    @functools.wraps(optimize_for)
    def after_waiting(symbol: Symbol, backend: str, *args: Any, **options: Any) -> Symbol:
        if str(backend).startswith("requant"):
            mx.nd.waitall()
        return optimize_for(symbol, backend, *args, **options)

    mx.sym.Symbol.optimize_for = after_waiting


@functools.cache
def load_library() -> None:
    import mxnet as mx

    mx.library.load(library_path(), verbose=False)


class Parts:
    """A symbol, as the plugin divides it. `example` is a batch, or empty if there is none."""

    def __init__(self, symbol: Symbol, params: Mapping[str, Any], example: Arrays) -> None:
        variables = set(symbol.list_inputs())
        self.params = {
            name: _on_cpu(array)
            for name, array in params.items()
            if name in variables and name not in example
        }
        example = {name: array for name, array in example.items() if name in variables}
        exposed, arrays = _expose(symbol, self.params, example)

        self.model: Model | None = None
        """All parts side by side, if there are any."""
        self.roles: dict[str, str] = {}
        """What each tensor of the simplified model has in common with those of other buckets."""
        if "requant_float_model" in arrays:
            self.model = model_from_bytes(arrays["requant_float_model"].asnumpy().tobytes())
            words = arrays["requant_tensors"].asnumpy().tobytes().decode().split("\0")[:-1]
            self.roles = dict(zip(words[::2], words[1::2], strict=True))

        edges = heads_of(exposed.tojson())
        inputs = input_names(self.model) if self.model else []
        first_head = len(edges) - len(symbol.list_outputs())
        self.sources = dict(zip(inputs, edges[: len(inputs)], strict=True))
        """The tensor of the symbol that feeds each input of the model."""
        self.results = edges[len(inputs) : first_head]
        """The tensor of the symbol that each output of the model stands for."""
        self.heads = edges[first_head:]
        for node in nodes_of(edges):
            node.attrs.pop(STAY_MARK, None)

    def batches(self, feeds: Iterable[Arrays]) -> Iterator[dict[str, Any]]:
        """The model's inputs for each of the symbol's. MXNet computes what lies before them."""
        import mxnet as mx

        copies = [(Node("_copy", name, {}, [edge]), 0) for name, edge in self.sources.items()]
        sources = _with_plain_custom_inputs(to_symbol(copies))
        # An executor would fuse, which MXNet gets wrong for some graphs.
        compute = mx.nd.CachedOp(sources)
        for feed in feeds:
            known = self.params | feed
            if missing := [name for name in sources.list_inputs() if name not in known]:
                raise _core.Error(
                    f"the symbol needs {missing}, but the data has {list(feed)}, and the "
                    "parameters lack it too. Add it to either"
                )
            results = compute(*(known[name] for name in sources.list_inputs()))
            arrays = [x.asnumpy() for x in (results if isinstance(results, list) else [results])]
            yield dict(zip(self.sources, arrays, strict=True))


def _expose(symbol: Symbol, params: Arrays, example: Arrays) -> tuple[Symbol, Arrays]:
    import mxnet as mx

    load_library()
    states = set(symbol.list_auxiliary_states())
    dense = {name: array for name, array in params.items() if array.stype == "default"}
    args = {name: array for name, array in dense.items() if name not in states}
    aux = {name: array for name, array in dense.items() if name in states}
    if not args:
        return symbol, {}
    options = {
        "shape_dict": {name: array.shape for name, array in example.items()},
        "type_dict": {name: array.dtype for name, array in example.items()},
        "data_names": [],
        "ctx": mx.cpu(),
    }
    # Without shapes some operators fail to infer, and a Custom node prints its traceback too.
    if example or all(node.op != "Custom" for node in nodes_of(heads_of(symbol.tojson()))):
        try:
            return symbol.optimize_for("requant_parts", args, aux, **options), args
        except mx.MXNetError:
            if example:
                raise
    return symbol.optimize_for("requant_parts", args, aux, skip_infer=True, **options), args


def _with_plain_custom_inputs(symbol: Symbol) -> Symbol:
    """Has an operator without oneDNN's layouts write each tensor that a Custom node reads.

    Otherwise a CachedOp converts the layout itself, and frees that copy before Python has read it.
    """

    def plain(edge: Edge) -> Edge:
        if edge[0].is_variable:
            return edge
        return Node("_mul_scalar", f"{edge[0].name}_plain", {"scalar": "1"}, [edge]), 0

    heads = heads_of(symbol.tojson())
    for node in nodes_of(heads):
        if node.op == "Custom":
            node.inputs = [plain(edge) for edge in node.inputs]
    return to_symbol(heads)


def _on_cpu(array: Any) -> Any:
    """As MXNet's classic array, also where it was of its NumPy mode, or of NumPy."""
    import mxnet as mx

    if isinstance(array, mx.nd.NDArray):
        return array.as_nd_ndarray().as_in_context(mx.cpu())
    return mx.nd.array(array, mx.cpu(), np.asarray(array).dtype)


def as_feed(arrays: Mapping[str, Any]) -> Arrays:
    feed = {name: _on_cpu(array) for name, array in arrays.items()}
    return {name: x.astype("float32") if x.dtype == np.float64 else x for name, x in feed.items()}


def feed_of_batch(batch: Any, iterator: Any) -> tuple[Arrays, int]:
    """The data and the labels of a DataBatch without its padding, and how many samples that is."""
    feed, counts = {}, []
    for arrays, field in ((batch.data, "provide_data"), (batch.label, "provide_label")):
        descriptions = getattr(batch, field, None) or getattr(iterator, field, None) or []
        for description, array in zip(descriptions, arrays or [], strict=False):
            axis = max((getattr(description, "layout", None) or "N").find("N"), 0)
            whole = _on_cpu(array).asnumpy()
            counts.append(whole.shape[axis] - (batch.pad or 0))
            feed[description[0]] = whole.take(range(counts[-1]), axis)
    return as_feed(feed), counts[0]


def feeds_of_iterator(iterator: Any, limit: int | None = None) -> Iterator[Arrays]:
    """From the start of a DataIter."""
    iterator.reset()
    return up_to(limit, (feed_of_batch(batch, iterator) for batch in iterator))


def up_to(limit: int | None, counted: Iterable[tuple[Arrays, int]]) -> Iterator[Arrays]:
    """Whole batches until they hold so many samples, as in MXNet."""
    seen = 0
    for feed, count in counted:
        yield feed
        seen += count
        if limit is not None and seen >= limit:
            return


def peek(feeds: Iterable[Arrays]) -> tuple[Arrays, Iterator[Arrays]]:
    """The first batch, and all of them."""
    rest = iter(feeds)
    first = next(rest, None)
    if first is None:
        raise invalid_input("the data has no samples. Give at least one")
    return first, itertools.chain([first], rest)


def tensor_names(edges: Sequence[Edge]) -> list[str]:
    return list(to_symbol(edges).list_outputs())
