#!/bin/bash
# Installs what the build needs, and builds the named CMake targets: by default build/utrace.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/install.sh build
[ -f build/CMakeCache.txt ] || generator=(-G Ninja)
cmake -S . -B build "${generator[@]}" ${CI:+-DUTRACE_WERROR=ON} >/dev/null
cmake --build build --parallel "$(nproc)" --target "${@:-utrace}"
