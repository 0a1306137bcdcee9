"""Making an int8 model from a float one."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence

from requant import _core
from requant._arguments import FilePath
from requant._calibration import Calibration
from requant._compare import Comparison, Kinds, comparison_of, kinds_by_name
from requant._data import Data, Pictures, Size, open_data
from requant._errors import invalid_option
from requant._model import Model, log_file_not_run, native_of

_Names = str | Iterable[str]


class GoalMissedError(_core.Error):
    """No model met the goal. `model` is the best that was found, with its SQNR and its drop."""

    def __init__(self, model: Model, text: str, sqnr_db: float | None, drop: float | None) -> None:
        super().__init__(f"the goal was {text}. This error's `model` is the best that was found")
        self.model = model
        self.sqnr_db = sqnr_db
        self.drop = drop


def quantize(
    model: Model,
    calib: Data | None = None,
    *,
    method: str = "auto",
    mode: str = "smart",
    target: str = "requant",
    weight_bits: int = 8,
    exclude: str | Iterable[str] = (),
    exclude_ops: str | Iterable[str] = (),
    output: FilePath | None = None,
    enable: str | Iterable[str] = (),
    disable: str | Iterable[str] = (),
    report: FilePath | None = None,
    kinds: Kinds | None = None,
    allow_damage: bool = False,
    statistics: Calibration | None = None,
    ranges: FilePath | Mapping[str, tuple[float, float]] | None = None,
    save_ranges: FilePath | None = None,
    min_sqnr: float | None = None,
    metric: Callable[[Model], float] | None = None,
    max_drop: float | None = None,
    max_seconds: float = 600,
    max_trials: int = 100,
    threads: int = 0,
    batch_size: int | None = None,
    limit: int | None = None,
    preset: str | None = None,
    resize: Size | None = None,
    crop: Size | None = None,
    letterbox: Size | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool = False,
) -> Model:
    """Makes an int8 model with the same inputs and outputs.

    Args:
        calib: Typical inputs: an array whose batch axis counts samples, a dict of such arrays, an
            iterable of batches (each an array or a dict), or a path as for `requant quantize`.
        method: How ranges are chosen: auto, naive, entropy, percentile, mse, or none, which needs
            no data and takes them at run time.
        mode: smart, or full for all that can be int8.
        target: The runtime that the model is for: requant, mxnet or onnx.
        weight_bits: 8, or 4 for dense layers and embeddings. Those that suffer most keep 8.
        exclude: Nodes that stay in float.
        exclude_ops: Operators that stay in float.
        output: A file to save the result to. It is read back and run on samples of `calib`, and
            the verdict and the goal are then those of the file.
        enable, disable: Techniques to add to the method, or to take from it, such as equalization.
        report: An HTML page to write, on error, ranges and time by layer.
        kinds: What the check takes outputs for: classes, tokens, embedding or values. One for all,
            or a dict by output.
        allow_damage: Gives no warning if the check finds the result damaged.
        statistics: From `calibrate`, in place of `calib` or in addition to it.
        ranges: Those to take in place of the chosen ones: a file, or (min, max) by tensor name.
        save_ranges: A JSON file to write the ranges to.
        min_sqnr: Layers get more precision until each output has so many dB, or else
            `GoalMissedError` is raised.
        metric, max_drop: Likewise, until `metric(int8)` is at most so far below `metric(model)`.
        max_seconds, max_trials: No further model is tried after either.
        threads: As for `Session`.
        batch_size: Samples in one run.
        limit: Reads at most this many samples, or ready batches.
        preset, resize, crop, letterbox, mean, std, bgr: How pictures become inputs, as the flags
            of those names.
    """
    pictures = Pictures(
        preset=preset, resize=resize, crop=crop, letterbox=letterbox, mean=mean, std=std, bgr=bgr
    )
    data = None if calib is None else open_data(calib, model, batch_size, limit, pictures)
    options = quantize_options(
        method, mode, target, (exclude, exclude_ops), (enable, disable), statistics, threads, kinds
    )
    options.weight_bits = checked_weight_bits(weight_bits)
    if save_ranges is not None:
        _core.check_calibration_path(save_ranges)
    if ranges is not None:
        options.ranges = dict(ranges) if isinstance(ranges, Mapping) else _core.load_ranges(ranges)
    if (metric is None) != (max_drop is None):
        raise invalid_option("metric and max_drop go together. Give both, or neither")
    if metric is not None or min_sqnr is not None:
        drop = None if metric is None else _drop_from(metric(model), metric)
        options.set_goal(min_sqnr, drop, max_drop or 0, max_seconds, max_trials)
    quantized, messages, slowness, chosen, missed, native_check, why_not_run, repair = (
        _core.quantize_model(native_of(model), data, options, report or None, output)
    )
    log_file_not_run(output, why_not_run)
    if save_ranges is not None:
        _core.save_ranges(chosen, save_ranges)
    check = comparison_of(native_check)
    if check.damage and not allow_damage:
        messages.append(_damage_text(check))
    for message in messages:
        warnings.warn(message, stacklevel=2)
    if check.doubts and not check.damage:
        # Too few samples to calibrate on have a warning of their own.
        level = logging.INFO if check.verdict == "too few samples to tell" else logging.WARNING
        logging.getLogger("requant").log(level, "%s: %s", check.verdict, "; ".join(check.doubts))
    if repair:
        logging.getLogger("requant").info("the int8 model was repaired %s", repair)
    if slowness:
        # Not a warning, which may be set to raise: what raises must not depend on timing.
        logging.getLogger("requant").warning("the int8 model is %s", slowness)
    if missed is not None:
        raise GoalMissedError(Model(quantized), *missed)
    return Model(quantized)


def quantize_options(
    method: str,
    mode: str,
    target: str,
    exclusions: tuple[_Names, _Names],
    techniques: tuple[_Names, _Names],
    statistics: Calibration | None,
    threads: int,
    kinds: Kinds | None = None,
) -> _core.QuantizeOptions:
    nodes, operators = map(_names, exclusions)
    options = _core.quantize_options(
        method, mode, target, nodes, operators, threads, kinds_by_name(kinds)
    )
    options.enable, options.disable = map(_names, techniques)
    if statistics is not None:
        options.statistics = statistics._native
    return options


def checked_weight_bits(bits: int) -> int:
    if bits not in (4, 8):
        raise invalid_option(f"weight_bits is {bits!r}, but must be 4 or 8")
    return int(bits)


def _damage_text(check: Comparison) -> str:
    text = "the int8 model is damaged: " + "; ".join(check.damage)
    if check.nodes_at_fault:
        text += f". Try adding the nodes at fault to exclude=: {check.nodes_at_fault}"
    return text


def _drop_from(score: float, metric: Callable[[Model], float]) -> Callable[[_core.Model], float]:
    return lambda candidate: float(score - metric(Model(candidate)))


def _names(names: _Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
