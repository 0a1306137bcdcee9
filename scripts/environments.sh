# shellcheck shell=bash
# Python environments, in the cache folder.

# use_environment NAME PYTHON REQUIREMENTS sets `venv` to the folder of an environment with those
# packages. Its name holds a hash of them, so checkouts that differ do not disturb each other.
use_environment() {
  local name=$1 python=$2 requirements=$3 hash
  hash=$({ "$python" -c 'import sys; print(sys.version, sys.base_prefix)' && cat "$requirements"; } |
    sha256sum)
  venv=$cache/$name-${hash:0:12}
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $venv/complete ]] && exit
    say "installing with pip into $venv: $(grep -v '^#' "$requirements" | paste -sd ' ')"
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile -r "$requirements"
    touch "$venv/complete"
  ) 9>"$venv.lock"
}

readonly no_mxnet="MXNet 1.9.1 needs NumPy 1.23, and so Python 3.10 or 3.11 with venv on the PATH"

# Prints a Python that MXNet runs on, or fails.
mxnet_python() {
  local python check='import ensurepip, sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])'
  for python in python3 python3.11 python3.10; do
    if "$python" -c "$check" 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  return 1
}

use_mxnet() {
  need_venv
  need_packages libgomp1 libquadmath0
  install_missing
  local python
  python=$(mxnet_python) || fail "$no_mxnet"
  use_environment mxnet "$python" tests/mxnet_oracle/requirements.txt
}

use_package_tools() { use_environment package python3 tests/python/requirements.txt; }
use_install_tools() { use_environment install-tests python3 tests/install/requirements.txt; }
use_onnx() { use_environment onnx python3 tests/onnx_oracle/requirements.txt; }
use_pytorch() { use_environment pytorch python3 tests/pytorch_oracle/requirements.txt; }
use_linters() { use_environment linters python3 .ci/lint-requirements.txt; }
