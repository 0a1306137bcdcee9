"""A small language model on each kind of mx.rnn's cells, for any number of steps."""

import mxnet as mx
import numpy as np

from harness.checkpoint import Checkpoint
from networks import S, dense
from support import random_params

WORDS, WIDTH = 50, 32


def stacked():
    cell = mx.rnn.SequentialRNNCell()
    cell.add(mx.rnn.LSTMCell(WIDTH, prefix="low_"))
    cell.add(mx.rnn.GRUCell(WIDTH, prefix="high_"))
    return cell


CELLS = {
    "lstm": lambda: mx.rnn.LSTMCell(WIDTH),
    "stacked": stacked,
    "both_ways": lambda: mx.rnn.BidirectionalCell(
        mx.rnn.GRUCell(WIDTH, prefix="l_"), mx.rnn.RNNCell(WIDTH, prefix="r_")
    ),
    "fused_lstm": lambda: mx.rnn.FusedRNNCell(WIDTH, 2, bidirectional=True),
    "fused_gru": lambda: mx.rnn.FusedRNNCell(WIDTH, 2, "gru"),
    "fused_tanh": lambda: mx.rnn.FusedRNNCell(WIDTH, 1, "rnn_tanh"),
}


class LanguageModel:
    def __init__(self, kind):
        self.cell = CELLS[kind]()
        self.rng = np.random.default_rng(0)
        feed = dict.fromkeys(["data", "softmax_label"], self.tokens(6))
        self.params = random_params(self.rng, self.sym_gen(6)[0], feed)

    def sym_gen(self, steps):
        self.cell.reset()
        words = S.Embedding(S.var("data"), input_dim=WORDS, output_dim=24, name="embed")
        states = self.cell.unroll(steps, words, merge_outputs=True)[0]
        scores = dense(states.reshape((-3, 0)), WORDS, name="pred")
        label = S.var("softmax_label").reshape((-1,))
        return S.SoftmaxOutput(scores, label, name="softmax"), ["data"], ["softmax_label"]

    def tokens(self, steps):
        return self.rng.integers(WORDS, size=(8, steps)).astype(np.float32)

    def batch(self, steps):
        x = mx.nd.array(self.tokens(steps))
        shapes = {
            "provide_data": [("data", x.shape)],
            "provide_label": [("softmax_label", x.shape)],
        }
        return mx.io.DataBatch([x], [x], bucket_key=steps, **shapes)

    def bucket(self, steps):
        return Checkpoint(self.sym_gen(steps)[0], self.params)

    def run(self, x):
        return self.bucket(x.shape[1]).run({"data": x, "softmax_label": x})[0]
