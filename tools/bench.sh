#!/bin/bash
# Installs the peers, builds, and runs the benchmarks as root: all, or the named topics.
#
#     tools/bench.sh [--quick] [TOPIC...]
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install.sh rust test bench
tools/build.sh >&2
tools/as_root.sh /usr/bin/python3 -B tools/bench/run.py "$@"
