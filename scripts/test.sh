# shellcheck shell=bash
# The test suites, and which of them each form of `./dev test` runs.

readonly quick_parts=(cpp cli python)
readonly usual_parts=("${quick_parts[@]}" onnx mxnet pytorch install ray)

# run_pytest ARG... in the environment `venv`. The peers' threads must not spin beside other tests.
# A crash ends the suite, since xdist may wait for ever once it has replaced a worker.
run_pytest() {
  OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 "$venv/bin/python" -m pytest -q -ra \
    --numprocesses "$jobs" --dist loadgroup --max-worker-restart 0 --junit-xml "$report" "$@"
}

# For the environments of the peers, which do not hold the package.
run_pytest_with_package() { PYTHONPATH=$PWD/build/package run_pytest "$@"; }

run_ctest() {
  OMP_WAIT_POLICY=passive ctest --test-dir "$1" --parallel "$jobs" --output-on-failure \
    --no-tests=error --output-junit "$report" "${@:2}" | grep --line-buffered -Ev '^ +Start | Passed '
}

part_build() {
  configure build -DREQUANT_BUILD_TESTS=ON
  cmake --build build --parallel "$jobs"
  install_package
}

part_cpp() { run_ctest build; }

part_cli() {
  use_package_tools
  run_pytest tests/cli
}

part_python() {
  has_command chromium-browser || need_command chromium
  install_missing
  use_package_tools
  run_pytest tests/python
}

part_onnx() {
  use_onnx
  run_pytest_with_package tests/onnx_oracle
}

skip_without_mxnet() {
  if mxnet_python >/dev/null || [[ ${CI:-} == true ]]; then return; fi
  say "$no_mxnet"
  exit "$skipped"
}

part_mxnet() {
  skip_without_mxnet
  use_mxnet
  run_pytest_with_package tests/mxnet_oracle
}

part_pytorch() {
  use_pytorch
  run_pytest_with_package tests/pytorch_oracle
}

part_install() {
  use_package_tools
  rm -rf build/wheel
  make_wheel build/wheel "$venv/bin/python"
  use_install_tools
  run_pytest tests/install --ignore tests/install/test_from_git.py
}

part_git() {
  need_command git
  install_missing
  use_install_tools
  run_pytest tests/install/test_from_git.py
}

# Ray's tests insist on a network namespace of their own, and skip if the system allows none.
part_ray() {
  need_command ip iproute2
  install_missing
  use_install_tools
  local namespace=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)
  "${namespace[@]}" true || namespace=()
  PYTHONPATH=$PWD/build/package "${namespace[@]}" "$venv/bin/python" -m pytest -q -ra \
    --junit-xml "$report" tests/ray
}

part_arm() {
  [[ $(uname -m) == x86_64 ]] || return "$skipped"
  need_command aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  need_command qemu-aarch64 qemu-user
  install_missing
  use_arm_sysroot
  configure build/arm --toolchain "$PWD/tests/arm/toolchain.cmake" "-DCMAKE_SYSROOT=$sysroot" \
    -DREQUANT_BUILD_TESTS=ON -DREQUANT_TEST_FOLDERS=kernel
  cmake --build build/arm --parallel "$jobs" --target requant_cli requant_tests
  export QEMU_LD_PREFIX=$sysroot
  qemu-aarch64 build/arm/bin/requant_tests --gtest_brief=1
  use_pytorch # For a tokenizer.
  run_pytest tests/arm
}

# The slow parts, each with the files whose changes it is there to catch.
slow_parts() {
  part_if_changed fuzz include src/{core,graph,operator,format,interop,data} src/quantize/statistics/statistics_file.cc tests/fuzz
  part_if_changed threads include src/{core,kernel,runtime} tests/{core,runtime}
  part_if_changed arm src/{core,kernel,operator} tests/{arm,kernel,inner_loops.py}
  # pip installs the last commit, so a pass says nothing of what is not yet in it.
  local packaging=(pyproject.toml CMakeLists.txt cmake {python,src}/CMakeLists.txt tests/install)
  if git diff --quiet HEAD -- "${packaging[@]}" 2>/dev/null; then
    part_if_changed git "${packaging[@]}"
  else
    part git
  fi
}

dev_test() {
  local name parts=("$@")
  case $* in
    "") parts=("${usual_parts[@]}") ;;
    quick) parts=("${quick_parts[@]}") ;;
    sanitizers) parts=(address fuzz threads) ;;
    slow) parts=(address) ;;
    all) parts=("${usual_parts[@]}" address address_mxnet address_onnx) run_everything=1 ;;
  esac
  for name in "${parts[@]}"; do
    declare -F "part_$name" >/dev/null || fail "there is no test part '$name'. See ./dev --help"
  done
  need_build_tools
  need_googletest
  need_venv
  need_python_headers
  need_packages dataset-fashion-mnist
  need_command ccache
  install_missing

  part build
  if ((status == 0)); then
    for name in "${parts[@]}"; do part "$name"; done
    if [[ $* == slow || $* == all ]]; then slow_parts; fi
  fi
  summarize
}
