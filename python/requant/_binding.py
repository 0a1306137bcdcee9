"""Keeps the library to its own oneDNN and protobuf. This must be imported ahead of _core.

Where MXNet was loaded globally, as some of its extensions do, its protobuf would get our calls.
Binding deeply also hides a preloaded malloc, so it is done only then.
"""

import ctypes
import os
from pathlib import Path

prefix = Path(__file__).absolute().parent
"""Holds include/ and lib/, for CMAKE_PREFIX_PATH."""

if any(hasattr(ctypes.CDLL(None), name) for name in ("MXGetVersion", "dnnl_primitive_create")):
    # By its SONAME, as _core names it: in a wheel, librequant.so is a copy and not a link.
    ctypes.CDLL(str(max((prefix / "lib").glob("librequant.so.*"))), os.RTLD_NOW | os.RTLD_DEEPBIND)
