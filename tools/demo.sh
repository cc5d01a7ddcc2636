#!/bin/bash
# Builds utrace, starts the example service, attaches to it and shows its call graph.
#
#     tools/demo.sh [cpp|rust]
set -euo pipefail
cd "$(dirname "$0")/.."

language=${1:-cpp}
case $language in
  cpp) compile=(g++ -O2 -g -pthread examples/shop/shop.cpp) ;;
  rust) tools/install.sh rust && compile=(rustc -g --edition=2021 examples/shop/shop.rs) ;;
  *) echo "usage: tools/demo.sh [cpp|rust]" >&2 && exit 2 ;;
esac
tools/build.sh >&2
shop=build/shop-$language
"${compile[@]}" -o "$shop"

"$shop" &
service=$!
trap 'kill $service' EXIT
until [ "/proc/$service/exe" -ef "$shop" ]; do sleep 0.01; done

echo "\$ sudo build/utrace -p $service -F 'shop::*' -d 1s"
tools/as_root.sh build/utrace -p $service -F 'shop::*' -d 1s
