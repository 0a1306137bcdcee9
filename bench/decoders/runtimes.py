"""Each tool's decoder behind one interface, driven from Python as its users do."""

import abc
from pathlib import Path
from typing import Any

import numpy as np

from harness.array import Array

# The start of a transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
WHISPER_END = 50257
MOST_TOKENS = 48


class OnnxRuntimeSession:
    """Feeds each `present` back as `past`."""

    def __init__(self, path: Path, threads: int) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Else the encoder's idle threads take the decoder's cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._pasts = [
            x.name.replace("present", "past_key_values") for x in self._session.get_outputs()[1:]
        ]
        self._empty = {
            x.name: np.zeros((1, x.shape[1], 0, x.shape[3]), np.float32)
            for x in self._session.get_inputs()
            if x.name in self._pasts
        }
        self.reset()

    def reset(self) -> None:
        self._cache = self._empty

    def run(self, feed: dict[str, Array]) -> Array:
        result, *presents = self._session.run(None, feed | self._cache)
        pairs = zip(self._pasts, presents, strict=True)
        self._cache = self._cache | {name: value for name, value in pairs if value.size}
        return np.asarray(result)

    def save(self) -> Any:
        return self._cache

    def restore(self, saved: Any) -> None:
        self._cache = saved


class RequantSession:
    def __init__(self, path: Path, threads: int) -> None:
        import requant

        kind = requant.Session if path.name.startswith("encoder") else requant.StatefulSession
        self._session: Any = kind.load(path, threads=threads)

    def reset(self) -> None:
        self._session.reset()

    def run(self, feed: dict[str, Array]) -> Array:
        return np.asarray(next(iter(self._session.run(feed).values())))

    def save(self) -> Any:
        return self._session.copy()

    def restore(self, saved: Any) -> None:
        self._session = saved.copy()


class Decoder(abc.ABC):
    length = 0
    """The tokens in the cache."""

    @abc.abstractmethod
    def append(self, ids: Array, scores_all: bool = False) -> Array:
        """The logits after the last token, or after each."""

    @abc.abstractmethod
    def reset(self) -> None: ...

    @abc.abstractmethod
    def mark(self) -> None:
        """Notes the state to which `rewind` goes back."""

    @abc.abstractmethod
    def rewind(self) -> None: ...

    def score(self, ids: Array) -> Array:
        self.reset()
        return self.append(ids, scores_all=True)


class GraphDecoder(Decoder):
    """The exported graph computes the logits of all tokens, whether they are wanted or not."""

    def __init__(self, session: OnnxRuntimeSession | RequantSession) -> None:
        self._session = session

    def append(self, ids: Array, scores_all: bool = False) -> Array:
        first, self.length = self.length, self.length + len(ids)
        feed = {
            "input_ids": ids[None],
            "attention_mask": np.ones((1, self.length), np.int64),
            "position_ids": np.arange(first, self.length)[None],
        }
        return self._session.run(feed)[0, 0 if scores_all else -1 :]

    def reset(self) -> None:
        self.length = 0
        self._session.reset()

    def mark(self) -> None:
        self._marked = self.length, self._session.save()

    def rewind(self) -> None:
        self.length, saved = self._marked
        self._session.restore(saved)


class OnnxRuntimeDecoder(GraphDecoder):
    def __init__(self, path: Path, threads: int) -> None:
        super().__init__(OnnxRuntimeSession(path, threads))


class RequantDecoder(GraphDecoder):
    def __init__(self, path: Path, threads: int) -> None:
        super().__init__(RequantSession(path, threads))


class LlamaDecoder(Decoder):
    """With llama.cpp's own defaults, through its C interface."""

    def __init__(self, path: Path, threads: int) -> None:
        import llama_cpp as api

        api.llama_backend_init()
        model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        options = api.llama_context_default_params()
        options.n_ctx = 1024
        options.n_threads = options.n_threads_batch = threads
        self._api = api
        self._context = api.llama_init_from_model(model, options)
        self._batch = api.llama_batch_init(options.n_ctx, 0, 1)
        self._width = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def append(self, ids: Array, scores_all: bool = False) -> Array:
        batch = self._batch
        batch.n_tokens = len(ids)
        for index, token in enumerate(ids.tolist()):
            batch.token[index], batch.pos[index] = token, self.length + index
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, 0
            batch.logits[index] = scores_all or index == len(ids) - 1
        if self._api.llama_decode(self._context, batch):
            raise RuntimeError("llama.cpp could not decode")
        self.length += len(ids)
        shape = (len(ids) if scores_all else 1, self._width)
        return np.ctypeslib.as_array(self._api.llama_get_logits(self._context), shape)

    def _cut(self, length: int) -> None:
        self.length = length
        self._api.llama_memory_seq_rm(self._api.llama_get_memory(self._context), 0, length, -1)

    def reset(self) -> None:
        self._cut(0)

    def mark(self) -> None:
        self._marked = self.length

    def rewind(self) -> None:
        self._cut(self._marked)


class Transcriber:
    """Whisper from its features to token ids, by greedy search."""

    def __init__(
        self,
        kind: type[OnnxRuntimeSession | RequantSession],
        encoder: Path,
        decoder: Path,
        threads: int,
    ) -> None:
        self._encoder = kind(encoder, threads)
        self._decoder = kind(decoder, threads)

    def encode(self, features: Array) -> Array:
        return self._encoder.run({"input_features": features[None]})

    def decode(self, states: Array) -> list[int]:
        self._decoder.reset()
        tokens: list[int] = []
        while len(tokens) < MOST_TOKENS:
            ids = tokens[-1:] or WHISPER_PROMPT
            feed = {
                "input_ids": np.array([ids]),
                "encoder_hidden_states": states,
                "use_cache_branch": np.array([bool(tokens)]),
            }
            token = int(self._decoder.run(feed)[0, -1, : WHISPER_END + 1].argmax())
            if token == WHISPER_END:
                break
            tokens.append(token)
        return tokens
