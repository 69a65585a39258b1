---
# What is too slow for each push, and what needs the internet: real images, NVIDIA's real repository, ansible-test's downloads.
name: Weekly
"on":
  schedule:
    - cron: 17 4 * * 1
  workflow_dispatch:
permissions:
  contents: read

jobs:
  real:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        scenario: [ubuntu, rocky, debian]
    steps:
      - uses: actions/checkout@v4
      - name: Make room for a real toolkit and cuDNN
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: sudo env LAB_REAL=1 make molecule SCENARIO=${{ matrix.scenario }}

  slow:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        target: [test-slow, test-real, test-versions, test-windows]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # some tests run an earlier release
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo env "PATH=$PATH" make ${{ matrix.target }}

  sanity:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {core: ansible-core~=2.16.0, python: "3.12"}
          - {core: ansible-core, python: "3.13"}
    defaults:
      run:
        working-directory: ansible_collections/gpufleet/nvidia
    steps:
      - uses: actions/checkout@v4
        with:
          path: ansible_collections/gpufleet/nvidia
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install '${{ matrix.core }}'
      # The container has every Python that a managed host may run.
      - run: ansible-test sanity --docker --color
