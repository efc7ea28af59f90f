name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      # Verilator and the simulators. Each is stored under a hash of its sources, so an older
      # cache is never wrong, only incomplete.
      - uses: actions/cache@v4
        with:
          path: ~/.cache/zeropoint
          key: zeropoint-${{ runner.os }}-${{ hashFiles('hw/**', 'synth/**', 'sim/zeropoint/sim/native/**') }}
          restore-keys: zeropoint-${{ runner.os }}-
      - run: make lint
      - run: make test
