"""How close one set of class scores is to another."""

import math

import numpy as np

from harness.array import Array


def sqnr_db(reference: Array, actual: Array) -> float:
    signal = reference.astype(np.float64)
    noise = float(np.square(actual - signal).sum())
    return 10 * math.log10(np.square(signal).sum() / noise) if noise else math.inf


def top1(scores: Array, labels: Array) -> float:
    return float(np.mean(scores.argmax(axis=1) == labels))


def agreement(reference: Array, actual: Array) -> float:
    return top1(actual, reference.argmax(axis=1))
