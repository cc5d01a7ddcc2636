#!/bin/bash
# Runs a command as root, with this user's PATH and Rust toolchain.
set -euo pipefail
[ "$(id -u)" != 0 ] || exec "$@"
exec sudo env "PATH=$PATH:/usr/sbin:/sbin" "RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}" "$@"
