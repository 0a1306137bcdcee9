# shellcheck shell=bash
# The linters and formatters.

cpp_files() { find examples include plugin python src tests bench -name '*.cc' -o -name '*.h' | sort; }

tidy() {
  # clang-tidy cannot read GCC's precompiled headers, so it has a build folder without them.
  configure build/lint -DREQUANT_BUILD_TESTS=ON -DREQUANT_WERROR=OFF \
    -DREQUANT_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python" \
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON --log-level=WARNING
  # Without carets, clang does not count the hidden warnings of system headers aloud.
  printf '%s\0' "$@" | xargs -0 -n 1 -P "$jobs" "clang-tidy$llvm" -p build/lint --quiet \
    --extra-arg=-fno-caret-diagnostics --extra-arg=-Wno-unknown-warning-option
}

dev_lint() {
  need_build_tools
  need_googletest
  need_venv
  need_python_headers
  need_command clang-format
  need_clang
  need_command "clang-tidy$llvm"
  need_command shellcheck
  install_missing
  use_linters

  local sources=("$@") failed=()
  (($#)) || mapfile -t sources < <(cpp_files | grep '\.cc$')
  cpp_files | xargs clang-format --dry-run --Werror || failed+=(clang-format)
  shellcheck --external-sources --check-sourced dev .ci/run tests/fuzz/run || failed+=(shellcheck)
  "$venv/bin/ruff" check || failed+=("ruff check")
  "$venv/bin/ruff" format --check || failed+=("ruff format")
  "$venv/bin/mypy" || failed+=(mypy)
  say "running clang-tidy on ${#sources[@]} files"
  tidy "${sources[@]}" || failed+=(clang-tidy)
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
