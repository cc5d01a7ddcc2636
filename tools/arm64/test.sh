#!/bin/bash
# Builds utrace for arm64, runs the end-to-end suite on it under qemu, and ends with how many tests
# passed, failed or were left out. It takes over an hour.
#
#     tools/arm64/test.sh -k go    # arguments go to pytest
#     tools/arm64/test.sh short    # only the tests of tests/arm64/short.txt, as CI does
set -euo pipefail
cd "$(dirname "$0")/../.."

tools/arm64/build.sh
if [ "$*" = short ]; then
  mapfile -t tests < <(sed -n 's|^[^#]|tests/e2e/&|p' tests/arm64/short.txt)
  VM_TIMEOUT=10m exec tools/arm64/vm.sh -q "${tests[@]}"
fi
tools/install_otlp_schema.sh
tools/arm64/vm.sh -v -o 'python_files=test_*.py on_*.py' "$@"
