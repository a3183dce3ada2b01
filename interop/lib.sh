# Shell helpers for checks that run real programs against our servers. Source this file from bash.
#
# Installs go under .cache/ and are skipped when up to date. Sourcing sets an EXIT trap that stops
# whatever `start` started and removes $SCRATCH; a script with its own trap calls `cleanup` from it.
# shellcheck shell=bash

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=$ROOT/.cache
SCRATCH=$(mktemp -d)
# shellcheck disable=SC2034  # for the scripts that source this file
BIN=${CARGO_TARGET_DIR:-$ROOT/target}/debug
declare -A PIDS=()
mkdir -p "$CACHE"

say() { printf '== %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# Puts Node 22.19 or newer on PATH. It runs TypeScript as it is, and the inspector asks for it.
need_node() {
    node_is_recent && return
    if [[ ! -x $CACHE/node/bin/node ]]; then
        command -v micromamba >/dev/null ||
            die "Node 22.19 or newer is needed: put it on PATH, or install micromamba so that it can be fetched"
        say "installing Node 22"
        micromamba create -q -y -p "$CACHE/node" -c conda-forge nodejs=22 >&2
    fi
    export PATH=$CACHE/node/bin:$PATH
}

node_is_recent() {
    node -e 'const [major, minor] = process.versions.node.split(".").map(Number);
        process.exit(major * 100 + minor >= 2219 ? 0 : 1)' 2>/dev/null
}

# need_npm DIR: installs what DIR/package-lock.json names into DIR/node_modules.
need_npm() {
    need_node
    cmp -s "$1/package-lock.json" "$1/node_modules/.installed" && return
    say "installing npm packages in $1"
    (cd "$1" && npm ci --no-audit --no-fund --ignore-scripts --loglevel=error >&2)
    cp "$1/package-lock.json" "$1/node_modules/.installed"
}

# need_venv NAME REQUIREMENTS: makes the virtual environment $CACHE/NAME from a requirements file.
need_venv() {
    local venv=$CACHE/$1
    cmp -s "$2" "$venv/.installed" && return
    say "installing Python packages for $1"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q --disable-pip-version-check -r "$2" >&2
    cp "$2" "$venv/.installed"
}

# need_apt COMMAND PACKAGE...: installs Debian packages unless COMMAND is already on PATH.
need_apt() {
    command -v "$1" >/dev/null && return
    [[ $EUID -eq 0 ]] || die "$1 is needed: run 'sudo apt-get install ${*:2}'"
    say "installing ${*:2}"
    apt-get update -qq >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${@:2}" >/dev/null
}

# Builds every server of the workspace into $BIN. With the examples, Cargo picks the same features as
# for the tests, and so builds no dependency twice.
build_servers() {
    say "building the servers"
    (cd "$ROOT" && cargo build -q --workspace --all-features --bins --examples)
}

# in_copy COMMAND...: runs Cargo on a copy of this workspace, such as a release. In a shared target
# folder, Cargo would take the copy's crates for the checkout's. With a wrapper it keeps them apart,
# and still shares their dependencies.
in_copy() {
    RUSTC_WORKSPACE_WRAPPER=$(command -v env) "$@"
}

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# start NAME PORT COMMAND...: runs COMMAND in the background until it listens on the loopback PORT.
# Its process id is ${PIDS[NAME]} and its output goes to $SCRATCH/NAME.log.
start() {
    local name=$1 port=$2 deadline=$((SECONDS + 30))
    "${@:3}" </dev/null >>"$SCRATCH/$name.log" 2>&1 &
    PIDS[$name]=$!
    until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        if ! kill -0 "${PIDS[$name]}" 2>/dev/null || ((SECONDS > deadline)); then
            cat "$SCRATCH/$name.log" >&2
            die "$name did not start listening on port $port"
        fi
        sleep 0.05
    done
}

# serve NAME COMMAND...: starts one of our servers with `--http` on a free port, and sets $URL.
serve() {
    local port
    port=$(free_port)
    start "$1" "$port" "${@:2}" --http "127.0.0.1:$port"
    # shellcheck disable=SC2034  # the result
    URL=http://127.0.0.1:$port/mcp
}

# stop NAME [SIGNAL]: ends what `start` started, and waits for it.
stop() {
    kill -s "${2:-TERM}" "${PIDS[$1]}" 2>/dev/null || true
    wait "${PIDS[$1]}" 2>/dev/null || true
    unset "PIDS[$1]"
}

cleanup() {
    local name
    # TERM, so that a server with workers of its own takes them along; CONT, in case a check froze it.
    # All are told before any is waited for, since a server with probes takes two seconds to stop.
    for name in "${!PIDS[@]}"; do
        kill -s CONT "${PIDS[$name]}" 2>/dev/null || true
        kill -s TERM "${PIDS[$name]}" 2>/dev/null || true
    done
    for name in "${!PIDS[@]}"; do wait "${PIDS[$name]}" 2>/dev/null || true; done
    rm -rf "$SCRATCH"
}
trap cleanup EXIT
