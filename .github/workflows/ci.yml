---
name: CI
"on": [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # The lab makes network namespaces and mounts.
      - run: sudo .ci/run
