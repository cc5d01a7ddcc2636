#!/bin/bash
# Builds the libFuzzer targets in tests/fuzz under ASan and UBSan, and runs each for a while.
#
#     tools/fuzz.sh [SECONDS [TARGET...]]      say: tools/fuzz.sh 60 name pattern
#
# A failing input is left in build/fuzz/findings; give it to build/fuzz/tests/TARGET_fuzz to replay.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-30}
targets=("${@:2}")
if [ ${#targets[@]} -eq 0 ]; then
  mapfile -t targets < <(basename -s _fuzz.cpp tests/fuzz/*_fuzz.cpp)
fi
build=build/fuzz
programs=tests/programs/symbols

# Fills the folder $2 with inputs for target $1 to start from.
seed() {
  case $1 in
    name)
      {
        nm -j "$build/tests/name_fuzz" | awk 'NR % 40 == 0'
        grep -oh '"_[RZ][^"]*"' tests/unit/symbolizer/*.cpp | tr -d '"'
      } | awk -v folder="$2" '{ file = folder "/" NR; printf "%s", $0 >file; close(file) }'
      ;;
    pattern)
      printf 'shop::*\n<shop::Cart<T> as a::Drop>::drop' >"$2/glob"
      printf '^(a|b)::\\w+[0-9]{2}$\na::f12' >"$2/regex"
      printf 'crate::add(char const*)@V1\n_ZN4shop3addEPKc' >"$2/overload"
      ;;
    go_table)
      (cd "$programs/depot" && go build -o "$OLDPWD/$build/depot" .)
      objcopy -O binary --only-section=.gopclntab "$build/depot" "$2/table"
      ;;
    binary)
      gcc -O2 -g -Wl,-z,noseparate-code "$programs/optimised.c" -o "$2/gcc"
      clang -O2 -gdwarf-4 -Wl,-z,noseparate-code "$programs/ledger.c" -o "$2/clang"
      gcc -O2 -g -Wl,-z,noseparate-code tests/programs/values/scalars.c -o "$2/values"
      ;;
    recording)
      local sample=tests/samples/version-1.utrace
      cp "$sample" "$2"
      # Its first block unpacked too, which the target reads with no checksum.
      dd if="$sample" iflag=skip_bytes,count_bytes status=none skip=16 \
        count=$(($(od -An -tu4 -j12 -N4 "$sample"))) | zstd -dc >"$2/block"
      ;;
  esac
}

cmake -S . -B "$build" -G Ninja -DUTRACE_FUZZ=ON -DCMAKE_BUILD_TYPE=Fuzz \
  -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++ \
  -DCMAKE_CXX_FLAGS="${FUZZ_OPTIMISATION:--O1} -gline-tables-only -fno-sanitize-recover=all \
    -fsanitize=fuzzer-no-link,address,undefined" >/dev/null
cmake --build "$build" --target "${targets[@]/%/_fuzz}"

mkdir -p "$build/findings"
for target in "${targets[@]}"; do
  corpus=$build/corpus/$target
  mkdir -p "$corpus"
  seed "$target" "$corpus"
  echo "fuzzing $target for $seconds s"
  if ! "$build/tests/${target}_fuzz" "$corpus" -max_total_time="$seconds" -timeout=10 \
    -artifact_prefix="$build/findings/$target-" >"$build/$target.log" 2>&1; then
    tail -40 "$build/$target.log"
    exit 1
  fi
  tail -1 "$build/$target.log"
done
