# shellcheck shell=bash
# The tests, plain, under sanitizers and for Arm.

# Runs a command in a network namespace of its own, if the system allows one. Ray's tests insist.
on_loopback() {
  local namespace=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)
  "${namespace[@]}" true || namespace=()
  "${namespace[@]}" "$@"
}

dev_test() {
  need_build_tools
  need_googletest
  need_venv
  need_python_headers
  need_mxnet_libraries
  need_packages dataset-fashion-mnist
  need_command ccache
  need_command git
  need_command ip iproute2
  has_command chromium-browser || need_command chromium
  install_missing

  local python suites=(tests/cli)
  if python=$(oracle_python); then
    use_environment oracle "$python" "$oracle_requirements"
    suites+=(tests/mxnet_oracle)
  else
    [[ ${CI:-} != true ]] || fail "$no_oracle"
    use_environment cli-tests python3 tests/cli/requirements.txt
  fi

  configure build -DREQUANT_BUILD_TESTS=ON
  cmake --build build --parallel "$jobs"
  ctest --test-dir build --output-on-failure --no-tests=error --progress
  local suites_venv=$venv
  install_package
  PYTHONPATH=$PWD/build/package "$suites_venv/bin/python" -m pytest -ra "${suites[@]}"
  "$venv/bin/python" -m pytest -ra tests/python tests/onnx_oracle

  rm -rf build/wheel
  make_wheel build/wheel "$venv/bin/python"
  use_environment install-tests python3 tests/install/requirements.txt
  "$venv/bin/python" -m pytest -ra tests/install
  PYTHONPATH=$PWD/build/package on_loopback "$venv/bin/python" -m pytest -ra tests/ray
  [[ $python ]] || say "SKIPPED tests/mxnet_oracle: $no_oracle"
}

dev_test_arm() {
  need_build_tools
  need_venv
  need_command aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  need_command qemu-aarch64 qemu-user
  install_missing
  use_arm_sysroot
  configure build/arm --toolchain "$PWD/tests/arm/toolchain.cmake" "-DCMAKE_SYSROOT=$sysroot" \
    -DREQUANT_BUILD_TESTS=ON -DREQUANT_TEST_FOLDER=kernel
  cmake --build build/arm --parallel "$jobs" --target requant_cli requant_tests
  export QEMU_LD_PREFIX=$sysroot
  qemu-aarch64 build/arm/bin/requant_tests --gtest_brief=1
  build_program
  use_environment package python3 tests/python/requirements.txt
  "$venv/bin/python" -m pytest -ra tests/arm
}

# sanitized_build SANITIZER TEST_FOLDER TARGET...
sanitized_build() {
  # ccache would serve precompiled headers that Clang then finds out of date.
  configure "build/$1" "-DREQUANT_SANITIZE=$1" -DREQUANT_BUILD_TESTS=ON -DCMAKE_CXX_COMPILER_LAUNCHER= \
    "-DCMAKE_C_COMPILER=clang$llvm" "-DCMAKE_CXX_COMPILER=clang++$llvm" "-DREQUANT_TEST_FOLDER=$2"
  cmake --build "build/$1" --parallel "$jobs" --target "${@:3}"
}

need_sanitizers() {
  need_build_tools
  need_googletest
  need_clang
  need_packages "libclang-rt$llvm-dev"
  need_command "llvm-symbolizer$llvm" "llvm$llvm"
  install_missing
}

dev_test_sanitizers() {
  need_sanitizers
  sanitized_build address "" requant_tests requant_fuzz
  # A random graph takes twenty times as long here.
  REQUANT_SEEDS=${REQUANT_SEEDS:-0-9} LSAN_OPTIONS=suppressions=tests/leaks.supp \
    build/address/bin/requant_tests --gtest_brief=1
  tests/fuzz/run build/address
  sanitized_build thread runtime requant_tests
  # oneDNN and OpenMP are not instrumented, and the tests' children start threads after a fork.
  # Archer tells the sanitizer how OpenMP's threads wait for each other.
  OMP_TOOL_LIBRARIES=$("llvm-config$llvm" --libdir)/libarcher.so \
    TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1 die_after_fork=0" \
    build/thread/bin/requant_tests --gtest_brief=1
}

dev_fuzz() {
  need_sanitizers
  sanitized_build address "" requant_fuzz
  tests/fuzz/run build/address "${1:-60}"
}
