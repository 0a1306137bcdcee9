"""Sentences as espeak-ng speaks them."""

import io
import shutil
import subprocess
import wave

import numpy as np

from harness.array import Array
from harness.locations import UnavailableError

RATE = 16000


def spoken(sentence: str) -> Array:
    """At 16 kHz, with values from -1 to 1."""
    from scipy.signal import resample_poly

    if shutil.which("espeak-ng") is None:
        raise UnavailableError("needs espeak-ng: sudo apt-get install espeak-ng")
    command = ["espeak-ng", "--stdin", "--stdout"]
    sound = subprocess.run(command, input=sentence.encode(), capture_output=True, check=True)
    with wave.open(io.BytesIO(sound.stdout)) as file:
        rate, values = file.getframerate(), np.frombuffer(file.readframes(-1), np.int16)
    return np.asarray(resample_poly(values.astype(np.float32), RATE, rate) / 2**15, np.float32)
