name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    # The tests use Debian's builds of Chromium and the other programs.
    container: node:26-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the released version from the history.
          fetch-depth: 0
      # The container's user does not own the checkout, so git would refuse to read it.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
