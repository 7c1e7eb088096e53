# shellcheck shell=bash
# What the steps share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/ci
mkdir -p "$tools"
export CARGO_INCREMENTAL=${CARGO_INCREMENTAL:-0} PYTHONDONTWRITEBYTECODE=1

need_binary() {
  if [[ -z ${PINWALL_BIN:-} ]]; then
    # The build that the tests use. A release build would take CI past half an hour on two cores.
    cargo test --locked --no-run --quiet
    PINWALL_BIN=$target/debug/pinwall
  fi
  PINWALL_BIN=$(realpath "$PINWALL_BIN")
  export PINWALL_BIN
}

apt_install() {
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# Only the programs: the tests start clusters of their own.
need_postgres() {
  [[ -n ${PINWALL_TEST_POSTGRES_BIN:-} ]] || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ||
    apt_install postgresql
}

need_pgbouncer() {
  PATH=$PATH:/usr/sbin
  hash pgbouncer 2>/dev/null || apt_install pgbouncer
}

need_chromium() {
  [[ -n ${CHROMIUM:-} ]] || command -v chromium >/dev/null || apt_install chromium fonts-liberation
  CHROMIUM=${CHROMIUM:-$(command -v chromium)}
  export CHROMIUM
}

need_nginx() {
  hash nginx 2>/dev/null || apt_install nginx-light
}

# Exactly 22: the conformance suite does not start on 20, and leaves loopback on 26.
need_node() {
  [[ $(node --version 2>/dev/null) != v22.* ]] || return 0
  [[ -x $tools/node/bin/node ]] || micromamba create --quiet --yes --prefix "$tools/node" -c conda-forge nodejs=22
  PATH=$tools/node/bin:$PATH
}

# npm_install SOURCE FOLDER: copies SOURCE's files to FOLDER and installs its locked packages there.
npm_install() {
  need_node
  mkdir -p "$2"
  cp -R "$1/." "$2"
  (cd "$2" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
}

# pip_install FOLDER ARGUMENT...: installs into a virtual environment in FOLDER.
pip_install() {
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

# ignored_tests FILTER [OPTION...]: runs the tests that need outside programs. Finding none is a failure.
ignored_tests() {
  cargo test --locked -- --ignored "$@" | tee "$tools/tests.log"
  grep -q 'test result: ok\. [1-9]' "$tools/tests.log"
}
