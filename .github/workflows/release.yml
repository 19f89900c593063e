# Builds and tests every target. A tag such as v1.2.3 also publishes. See docs/releasing.md.
name: Build, test and release

on:
  push:
    branches: [main]
    tags: ['v*']
  pull_request:

permissions:
  contents: read

env:
  # Pinned, so that a new clippy cannot stop a release.
  RUSTUP_TOOLCHAIN: 1.95.0

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        node: [20, 22, 24, 26]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/run

  build:
    runs-on: ${{ matrix.host }}
    strategy:
      matrix:
        include:
          - { host: ubuntu-latest, target: x86_64-unknown-linux-gnu, glibc: '.2.28' }
          - { host: ubuntu-latest, target: aarch64-unknown-linux-gnu, glibc: '.2.28' }
          - { host: ubuntu-latest, target: x86_64-unknown-linux-musl }
          - { host: ubuntu-latest, target: aarch64-unknown-linux-musl }
          - { host: macos-latest, target: x86_64-apple-darwin }
          - { host: macos-latest, target: aarch64-apple-darwin }
          - { host: windows-latest, target: x86_64-pc-windows-msvc }
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - if: runner.os == 'Linux'
        run: |
          python3 -m venv "$RUNNER_TEMP/zig"
          "$RUNNER_TEMP/zig/bin/pip" install cargo-zigbuild ziglang
          echo "$RUNNER_TEMP/zig/bin" >> "$GITHUB_PATH"
      - run: npm run build -- --target ${{ matrix.target }}${{ matrix.glibc }} ${{ runner.os == 'Linux' && '--cross-compile' || '' }}
      - uses: actions/upload-artifact@v6
        with:
          name: binary-${{ matrix.target }}
          path: '*.node'
          if-no-files-found: error

  pack:
    needs: build
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/download-artifact@v7
        with:
          pattern: binary-*
          merge-multiple: true
      - run: sudo "$(command -v node)" scripts/need-redis.mjs
      - run: npm ci --ignore-scripts
      - name: Name the repository, which provenance needs
        run: npm pkg set repository.type=git repository.url="git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - run: npm pack
      - run: npm run check:package -- --release --tag "$TAG" seed-redis-native-*.tgz
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
      - uses: actions/upload-artifact@v6
        with:
          name: package
          path: seed-redis-native-*.tgz

  test:
    needs: pack
    runs-on: ${{ matrix.host }}
    strategy:
      fail-fast: false
      matrix:
        host: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
        node: [20, 22, 24, 26]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-node@v6
        with:
          node-version: ${{ matrix.node }}
      - uses: actions/download-artifact@v7
        with:
          name: package
      - run: npm ci --ignore-scripts
      - if: runner.os == 'Linux'
        run: sudo "$(command -v node)" scripts/need-redis.mjs
      - if: runner.os == 'macOS'
        run: echo "$(brew --prefix openssl@3)/bin" >> "$GITHUB_PATH"
      - if: runner.os != 'Windows'
        run: npm run check:package -- seed-redis-native-*.tgz
      - name: The command line and the contract check, since Windows has no redis-server
        if: runner.os == 'Windows'
        run: |
          tar -xzf seed-redis-native-*.tgz
          node package/lib/cli/main.js --version
          node __test__/contract/check.mjs package
      - name: On Alpine
        if: runner.os == 'Linux'
        run: |
          docker run --rm --volume "$PWD:/repo" --workdir /repo node:${{ matrix.node }}-alpine sh -ec '
            apk add --quiet openssl
            npm ci --ignore-scripts
            npm run check:package -- seed-redis-native-*.tgz'

  upstash:
    needs: pack
    runs-on: ubuntu-latest
    env:
      HAS_DATABASE: ${{ secrets.UPSTASH_REDIS_REST_URL != '' && secrets.UPSTASH_REDIS_REST_TOKEN != '' }}
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/download-artifact@v7
        with:
          name: package
      - name: Check a real Upstash database, if the repository has one
        if: env.HAS_DATABASE == 'true'
        run: |
          npm install --ignore-scripts ./seed-redis-native-*.tgz
          npx --no seed-redis-native check
        env:
          UPSTASH_REDIS_REST_URL: ${{ secrets.UPSTASH_REDIS_REST_URL }}
          UPSTASH_REDIS_REST_TOKEN: ${{ secrets.UPSTASH_REDIS_REST_TOKEN }}

  publish:
    if: github.ref_type == 'tag'
    needs: [check, test, upstash]
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/download-artifact@v7
        with:
          name: package
      # Trusted publishing needs npm 11.5.1 or later, and adds provenance by itself.
      - run: npm install --global npm@^11.5.1
      # A prerelease, such as v1.2.3-rc.1, must not become `latest`.
      - run: npm publish --access public --tag "$DIST_TAG" ./seed-redis-native-*.tgz
        env:
          DIST_TAG: ${{ contains(github.ref_name, '-') && 'next' || 'latest' }}
