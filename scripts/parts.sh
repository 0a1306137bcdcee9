# shellcheck shell=bash
# Checks run as named parts. One that fails stops no other, and `summarize` ends them all.

readonly reports=$PWD/build/reports
readonly skipped=77 # The status of a part that cannot run here.

summary=()
failures=0
run_everything=

record() { summary+=("$(printf '%-14s %2d:%02d  %s' "$1" $(($2 / 60)) $(($2 % 60)) "$3")"); }

# How many tests ran and how many were skipped, if the part has left a JUnit report.
counts_in() {
  [[ -e $1 ]] || return 0
  local tests skips
  tests=$(grep -o '<testcase ' "$1" | wc -l)
  skips=$(grep -o '<skipped ' "$1" | wc -l)
  printf ': %d tests' $((tests - skips))
  ((skips == 0)) || printf ', and %d SKIPPED for the reasons above' "$skips"
}

# part NAME calls part_NAME, which may write a JUnit report to `report`. It sets `status`.
part() {
  local start=$SECONDS result report=$reports/$1.xml
  say "part: $1"
  mkdir -p "$reports" && rm -f "$report"
  # Within a condition, Bash would ignore `set -e`.
  set +e
  (set -e && "part_$1")
  status=$?
  set -e
  case $status in
    0) result=passed ;;
    "$skipped") result=SKIPPED ;;
    *) result=FAILED failures=$((failures + 1)) && say "FAILED: $1" ;;
  esac
  record "$1" $((SECONDS - start)) "$result$(counts_in "$report")"
}

# part_if_changed NAME PATH... leaves out a part that has passed on these very files.
part_if_changed() {
  local hash stamp
  hash=$({ c++ --version && find dev scripts cmake CMakeLists.txt "${@:2}" -type f ! -name '*.pyc' \
    -print0 | sort -z | xargs -0 sha256sum; } | sha256sum)
  stamp=$cache/passed/$1-${hash:0:32}
  if [[ -e $stamp && ! $run_everything ]]; then
    record "$1" 0 "passed before, and its files have not changed"
    return
  fi
  part "$1"
  # A run that skipped tests must not stand for one that has their data.
  if ((status == 0)) && ! grep -qs '<skipped type="pytest.skip"' "$reports/$1.xml"; then
    mkdir -p "$cache/passed" && touch "$stamp"
  fi
}

summarize() {
  record total "$SECONDS" "$( ((failures)) && echo "FAILED in $failures parts" || echo passed)"
  printf '%s\n' "" "${summary[@]}"
  ((failures == 0)) || exit 1
}
