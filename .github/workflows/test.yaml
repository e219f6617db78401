# The checks that need no cluster and no virtual machine. .ci/run has them all.
name: test
on:
  push:
    branches: ["**"]
  pull_request:
permissions: {contents: read}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v5
        # `make package` takes earlier releases from the history.
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends vainfo libva-dev libdrm-dev
      # Chromium's sandbox needs a user namespace, which Ubuntu's AppArmor denies it by default.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint
      # With CI set, a test fails for want of root or Prometheus. Here it should skip.
      - run: env -u CI make test slow package
