# shellcheck shell=bash
# Python environments, in the cache folder.

readonly oracle_requirements=tests/mxnet_oracle/requirements.txt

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
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$requirements"
    touch "$venv/complete"
  ) 9>"$venv.lock"
}

readonly no_oracle="MXNet 1.9.1 needs NumPy 1.23, and so Python 3.10 or 3.11 with venv on the PATH"

# Prints a Python that MXNet runs on, or fails.
oracle_python() {
  local python check='import ensurepip, sys; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])'
  for python in python3 python3.11 python3.10; do
    if "$python" -c "$check" 2>/dev/null; then
      echo "$python"
      return
    fi
  done
  return 1
}

use_linters() { use_environment linters python3 .ci/lint-requirements.txt; }
