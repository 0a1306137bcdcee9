name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    container:
      image: debian:12
      # The tests of Ray make a network namespace.
      options: --security-opt seccomp=unconfined --security-opt apparmor=unconfined --cap-add SYS_ADMIN --shm-size 2g
    steps:
      - name: Install what ./dev starts from
        run: |
          apt-get update
          apt-get install --yes --no-install-recommends ca-certificates g++ git python3
          git config --global --add safe.directory '*'
      - uses: actions/checkout@v4
      # The test data is not in the repository. With CI set, the tests that need it would fail.
      - run: env -u CI .ci/run
