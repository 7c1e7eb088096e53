# A tag such as v0.1.0 drafts a release, with a binary for each architecture.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    # Its glibc, 2.36, is the oldest that the binaries are sure to run on.
    container: rust:1.95-bookworm
    timeout-minutes: 150
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup component add llvm-tools
      - run: .ci/pgo
      - name: Check the version against the tag
        run: test "$(target/release/pinwall --version)" = "pinwall ${GITHUB_REF_NAME#v}"
      - name: Make a call on the example
        run: |
          target/release/pinwall check
          target/release/pinwall call --caller local notes_search '{"query": "release"}'
      - name: Pack it
        run: |
          name=pinwall-$GITHUB_REF_NAME-$(uname -m)-linux
          mkdir "$name"
          cp -R target/release/pinwall LICENSE README.md docs deploy "$name"
          tar --create --gzip --owner=0 --group=0 --file "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: pinwall-*.tar.gz
          if-no-files-found: error

  # The only job that may write, and it runs none of the repository's code.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - uses: actions/attest-build-provenance@v3
        with:
          subject-path: pinwall-*.tar.gz
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum pinwall-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes pinwall-*.tar.gz SHA256SUMS
