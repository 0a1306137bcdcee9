# shellcheck shell=bash
# The tests under Clang's sanitizers, and fuzzing.

# sanitized_build SANITIZER TEST_FOLDERS TARGET... `with_python` adds the module for that Python.
sanitized_build() {
  need_build_tools
  need_googletest
  need_clang
  need_command "llvm-symbolizer$llvm" "llvm$llvm"
  install_missing
  configure_with_clang "build/$1" "-DREQUANT_SANITIZE=$1" "-DREQUANT_TEST_FOLDERS=$2" \
    ${with_python:+-DREQUANT_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$with_python"}
  cmake --build "build/$1" --parallel "$jobs" --target "${@:3}"
}

part_address() {
  sanitized_build address . requant_tests
  # A random graph takes twenty times as long here.
  REQUANT_SEEDS=${REQUANT_SEEDS:-0-9} LSAN_OPTIONS=suppressions=$PWD/tests/leaks.supp \
    run_ctest build/address
}

# Most tests of operators and of ONNX files are in Python. This has them use the sanitized build.
use_sanitized_package() {
  use_package_tools
  with_python=$venv/bin/python sanitized_build address . requant_cli requant_python
  local package=$PWD/build/address/package
  rm -rf "$package" && mkdir -p "$package/requant"
  ln -s "$PWD"/python/requant/* "$PWD"/build/address/{bin,lib,lib/_core*.so} "$package/requant"
  export REQUANT_BIN=$PWD/build/address/bin/requant PYTHONPATH=$package
  # Python itself is not instrumented, and never frees much of what it has.
  export ASAN_OPTIONS=detect_leaks=0
}

part_address_mxnet() {
  skip_without_mxnet
  use_sanitized_package
  use_mxnet
  run_pytest tests/mxnet_oracle/test_{float,indexing,quantized,vision}_operators.py \
    tests/mxnet_oracle/test_{arithmetic,attention,exact_products,numpy_mode,recurrent}.py
}

part_address_onnx() {
  use_sanitized_package
  use_onnx
  local runtime
  runtime=$("clang++$llvm" "-print-file-name=libclang_rt.asan-$(uname -m).so")
  # These two start OpenVINO, which loads its libraries in a way that the sanitizer forbids.
  LD_PRELOAD="$runtime libstdc++.so.6" run_pytest tests/onnx_oracle \
    -k "not test_the_onnx_target_runs_in_integer_kernels and not test_no_peer_saturates"
}

part_fuzz() {
  sanitized_build address . requant_fuzz
  tests/fuzz/run build/address
}

part_threads() {
  sanitized_build thread "core;runtime" requant_tests
  # oneDNN and OpenMP are not instrumented, and the tests' children start threads after a fork.
  # Archer tells the sanitizer how OpenMP's threads wait for each other.
  OMP_TOOL_LIBRARIES=$("llvm-config$llvm" --libdir)/libarcher.so \
    TSAN_OPTIONS="halt_on_error=1 ignore_noninstrumented_modules=1 die_after_fork=0" \
    run_ctest build/thread
}

dev_fuzz() {
  sanitized_build address . requant_fuzz
  tests/fuzz/run build/address "${1:-60}"
}
