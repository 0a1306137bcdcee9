# shellcheck shell=bash
# The linters and formatters.

cpp_files() { find examples include plugin python src tests bench -name '*.cc' -o -name '*.h' | sort; }

tidy() {
  configure_with_clang build/lint -DREQUANT_WERROR=OFF -DCMAKE_CXX_COMPILER_LAUNCHER= \
    -DREQUANT_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python" &&
    python3 scripts/tidy.py build/lint "$@" "--llvm=$llvm" --jobs "$jobs" --passed "$cache/passed/tidy"
}

dev_lint() {
  need_build_tools
  need_googletest
  need_packages libbenchmark-dev
  need_venv
  need_python_headers
  need_command clang-format
  need_clang
  need_command "clang-tidy$llvm"
  need_command "clang-scan-deps$llvm" "clang-tools$llvm"
  need_command shellcheck
  install_missing
  use_linters

  local failed=()
  cpp_files | xargs clang-format --dry-run --Werror || failed+=(clang-format)
  shellcheck --external-sources --check-sourced dev .ci/run tests/fuzz/run || failed+=(shellcheck)
  "$venv/bin/ruff" check || failed+=("ruff check")
  "$venv/bin/ruff" format --check || failed+=("ruff format")
  "$venv/bin/mypy" || failed+=(mypy)
  tidy "$@" || failed+=(clang-tidy)
  ((${#failed[@]} == 0)) || fail "findings from: ${failed[*]}"
  say "the linters found nothing"
}

dev_format() {
  need_venv
  need_command clang-format
  install_missing
  use_linters
  cpp_files | xargs clang-format -i
  "$venv/bin/ruff" check --quiet --select I --fix
  "$venv/bin/ruff" format
}
