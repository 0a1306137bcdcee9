"""What the binding adds to a long-lived process. tests/runtime has the library's own part."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import requant
from requant import sym


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def scores(session, pictures):
    [output] = session.run(pictures).values()
    return output


def test_memory_is_flat_over_a_hundred_thousand_runs(rng):
    layer = sym.FullyConnected(sym.var("data"), num_hidden=4, no_bias=True, name="fc")
    model = requant.Model.from_symbols(layer, {"fc_weight": rng.normal(size=(4, 4))})
    data = rng.normal(size=(8, 4)).astype(np.float32)
    session = requant.Session(requant.quantize(model, data), threads=1)
    for run in range(101_000):
        if run == 1000:
            warm = resident_bytes()
        session.run({"data": data.copy()})
    assert resident_bytes() - warm < 1 << 20  # The smallest object, if kept, would make 1.6 MB.


def test_eight_threads_get_the_results_of_one(int8, samples):
    batches = [samples[0][start : start + 1 + start % 5] for start in range(64)]
    alone, shared = requant.Session(int8, threads=1), requant.Session(int8)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda batch: scores(shared, batch), batches))
    for batch, result in zip(batches, results, strict=True):
        np.testing.assert_array_equal(result, scores(alone, batch))


def test_a_forked_worker_uses_its_parents_session(int8, calib):
    session = requant.Session(int8, threads=2)
    expected = scores(session, calib)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    worker = context.Process(target=lambda: results.put(scores(session, calib)), daemon=True)
    worker.start()
    np.testing.assert_array_equal(results.get(timeout=60), expected)
    worker.join()
    assert worker.exitcode == 0
