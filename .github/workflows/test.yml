name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-26]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      CARGO_INCREMENTAL: 0
      CARGO_PROFILE_DEV_DEBUG: 0
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/setup-node@v5
        with: { node-version: 24, package-manager-cache: false }
      - run: rustup update --no-self-update stable
      - if: runner.os == 'Linux'
        run: sudo sysctl --ignore -w kernel.apparmor_restrict_unprivileged_userns=0
      # Some tests, and the manual's examples, edit files with GNU's `sed -i`.
      - if: runner.os == 'macOS'
        run: |
          brew install gnu-sed
          echo "$(brew --prefix gnu-sed)/libexec/gnubin" >> "$GITHUB_PATH"
      - run: npm ci --no-audit --no-fund
      - run: cargo test --locked --no-fail-fast
      - if: runner.os == 'Linux'
        run: cargo test --locked --test suite -- --ignored --skip by_hand --skip real_servers
      - if: runner.os == 'macOS'
        run: 'cargo test --locked --test suite -- --ignored hosts:: live:: --skip by_hand'
      # On macOS, this lists what the sandbox denied.
      - if: failure()
        run: cargo run --locked -- doctor
