"""Writes down up to 30 s of English: python transcribe.py EXPORT_FOLDER ENCODER DECODER SOUND.wav

The folder is Whisper as optimum-onnx has exported it. ENCODER and DECODER are its
encoder_model.onnx and decoder_model_merged.onnx, or quantized forms of them.
"""

import sys

import numpy as np
import transformers
from scipy.io import wavfile
from scipy.signal import resample_poly

import requant

MOST_TOKENS = 200

folder, encoder, decoder, sound = sys.argv[1:]
processor = transformers.WhisperProcessor.from_pretrained(folder)
rate, samples = wavfile.read(sound)
samples = samples.reshape(len(samples), -1).mean(axis=1)
samples = resample_poly(samples / max(np.abs(samples).max(), 1e-9), 16000, rate)
features = processor(samples, sampling_rate=16000, return_tensors="np")["input_features"]
states = requant.Session.load(encoder).run(features)["last_hidden_state"]

start = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
prompt = processor.tokenizer.convert_tokens_to_ids(start)
end = processor.tokenizer.eos_token_id
session = requant.StatefulSession.load(decoder)
tokens: list[int] = []
while len(tokens) < MOST_TOKENS and end not in tokens:
    feed = {
        "input_ids": np.array([tokens[-1:] or prompt]),
        "encoder_hidden_states": states,
        "use_cache_branch": np.array([bool(tokens)]),
    }
    # All ids past the end's are for languages, tasks and times.
    tokens.append(int(session.run(feed)["logits"][0, -1, : end + 1].argmax()))

print(processor.tokenizer.decode(tokens, skip_special_tokens=True).strip())
