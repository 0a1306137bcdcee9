"""The tables. A ratio is the other's time over requant's, taken within each round."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack

import numpy as np

from harness.markdown import print_header, print_row
from speed import settings
from speed.field import Field, Workload
from speed.folder import Traits
from speed.models import NAMED_SIX
from speed.race import Effort, Worker, race
from speed.settings import TOOLS, Setting

OURS = "requant"
LOADS = 3
ONE_THREAD, TWO_THREADS = Workload(1, 1), Workload(1, 2)

Choices = Callable[[Traits], list[Setting]]


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def with_spread(values: Sequence[float], show: Callable[[float], str] = figure) -> str:
    low, middle, high = np.percentile(values, [25, 50, 75])
    return f"{show(middle)} ({show(low)} to {show(high)})"


def ratios(theirs: Sequence[float], ours: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(theirs, ours, strict=True)]


def ratio_cell(times: Mapping[str, list[float]], theirs: str, ours: str) -> str:
    if theirs not in times or ours not in times:
        return "-"
    return with_spread(ratios(times[theirs], times[ours]), "{:.2f}".format)


def timed(
    field: Field, entries: Mapping[str, tuple[Setting, Workload]], effort: Effort
) -> dict[str, list[float]]:
    with ExitStack() as stack:
        return race(field.start(entries, stack), effort)


def against_peers(
    fields: Sequence[Field], choices: Choices, workload: Workload, effort: Effort
) -> None:
    """In the float table, requant's int8 runs along."""
    fields = [
        x for x in fields if choices(x.traits) and (workload.batch == 1 or x.traits.takes_batches)
    ]
    tools = [
        t
        for t in TOOLS
        if any(t in x.pythons and t in {s.tool for s in choices(x.traits)} for x in fields)
    ]
    has_int8_too = choices is settings.in_float and OURS in tools
    extra = ["requant's float over its int8"] * has_int8_too
    print_header(
        "model", *(f"{TOOLS[tool]}, ms" for tool in tools), "fastest peer", "ratio", *extra
    )

    of_named_six = []
    for field in fields:
        chosen = {each.tool: each for each in field.fastest(choices(field.traits), workload)}
        along = {"int8": Setting(OURS, "int8")} if has_int8_too else {}
        times = timed(field, {name: (x, workload) for name, x in (chosen | along).items()}, effort)
        peers = [tool for tool in tools if tool != OURS and tool in times]
        best = min(peers, key=lambda tool: statistics.median(times[tool]), default="")
        print_row(
            [
                field.folder.name,
                *(with_spread(times[tool]) if tool in times else "-" for tool in tools),
                f"{TOOLS[best]}: {chosen[best]}" if best else "-",
                ratio_cell(times, best, OURS),
                *[ratio_cell(times, OURS, "int8")] * has_int8_too,
            ]
        )
        if best and OURS in times and field.folder.name in NAMED_SIX:
            of_named_six.append(statistics.median(ratios(times[best], times[OURS])))
    if len(of_named_six) > 1:
        mean = statistics.geometric_mean(of_named_six)
        print(f"\nGeometric mean over {len(of_named_six)} of the six large models: {mean:.2f}")


def scaling(fields: Sequence[Field], tools: Sequence[str], effort: Effort) -> None:
    print_header("model", *(TOOLS[tool] for tool in tools))
    for field in fields:
        entries = {
            f"{setting.tool} {workload.threads}": (setting, workload)
            for workload in (ONE_THREAD, TWO_THREADS)
            for setting in field.fastest(settings.in_int8(field.traits), workload)
        }
        times = timed(field, entries, effort)
        print_row([field.folder.name, *(ratio_cell(times, f"{t} 1", f"{t} 2") for t in tools)])


def loading(fields: Sequence[Field], tools: Sequence[str]) -> None:
    def cell(workers: list[Worker]) -> str:
        load_ms = statistics.median(worker.load_ms for worker in workers)
        peak_mb = statistics.median(worker.peak_mb for worker in workers)
        return f"{figure(load_ms)} ms, {peak_mb:.0f} MiB, {workers[0].sqnr_db:.0f} dB"

    print_header("model", *(TOOLS[tool] for tool in tools))
    for field in fields:
        chosen = field.fastest(settings.in_int8(field.traits), ONE_THREAD)
        loads: dict[str, list[Worker]] = {}
        for _ in range(LOADS):
            with ExitStack() as stack:
                workers = field.start({each.tool: (each, ONE_THREAD) for each in chosen}, stack)
                for tool, worker in workers.items():
                    # Some tools allocate more on their second run.
                    worker.turn(Effort(rounds=1, seconds=0, runs=2))
                    loads.setdefault(tool, []).append(worker)
        print_row([field.folder.name, *(cell(loads[t]) if t in loads else "-" for t in tools)])
