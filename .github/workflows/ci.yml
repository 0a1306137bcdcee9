name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  check:
    name: ${{ matrix.cpu }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - cpu: x86-64
            runner: ubuntu-latest
            command: ${{ github.event_name == 'schedule' && './dev lint && ./dev test all' || '.ci/run' }}
          # The suites of the peers are written for x86-64.
          - cpu: arm64
            runner: ubuntu-24.04-arm
            command: ./dev test cpp cli
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    container:
      image: debian:12
      # The tests of Ray make a network namespace.
      options: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --cap-add SYS_ADMIN --shm-size 2g
    env:
      CCACHE_MAXSIZE: 1G
      REQUANT_WERROR: "ON"
    steps:
      - name: Install what ./dev starts from
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates g++ git python3 zstd
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
      # Objects, the checks that have passed, and the peers' results. The environments are left
      # out: PyTorch's alone would fill most of the cache.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/requant/models
            ~/.cache/requant/passed
            ~/.cache/requant/*.pickle
          key: ${{ matrix.cpu }}-${{ github.sha }}
          restore-keys: ${{ matrix.cpu }}-
      # The test data is not in the repository. With CI set, the tests that need it would fail.
      - run: unset CI && ${{ matrix.command }}
