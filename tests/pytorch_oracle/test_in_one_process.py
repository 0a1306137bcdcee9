"""requant in one process with PyTorch and ONNX Runtime, which bring their own libraries."""

import subprocess
import sys

import pytest

import requant
from demo_model import DEMO_MODEL


@pytest.mark.parametrize("imports", ["torch, onnxruntime, requant", "requant, onnxruntime, torch"])
def test_other_runtimes_keep_their_kernels_and_threads(imports, tmp_path):
    requant.load(DEMO_MODEL).save(tmp_path / "model.onnx")
    script = f"""
import {imports}
import numpy as np
torch.set_num_threads(3)
x = torch.rand(4, 1, 28, 28)
ours = requant.Session(requant.load("model.onnx"), threads=2)
theirs = onnxruntime.InferenceSession("model.onnx")
for _ in range(3):
    doubled = torch.conv2d(x, torch.full((1, 1, 1, 1), 2.0)).numpy()
    [expected] = theirs.run(None, {{"data": 2 * x.numpy()}})
    np.testing.assert_allclose(ours.run(doubled)["scores_output"], expected, atol=1e-3)
assert torch.get_num_threads() == 3
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=300)
