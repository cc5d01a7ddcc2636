#!/bin/sh
# Makes the sample recording and its replay. Run it as root. It works in namespaces of its own, so
# that the sample names no real host and no real folder.
set -eu
samples=$(cd "$(dirname "$0")" && pwd)
utrace=$(realpath "${UTRACE:-$samples/../../build/utrace}")

if [ "${1:-}" != inside ]; then
  exec unshare --uts --mount "$0" inside
fi
hostname sample
mount -t tmpfs none /mnt
cp "$samples/../programs/recording/orders.c" /mnt
cd /mnt
gcc -O2 -g -pthread -o orders orders.c
printf '2\n5\n' | "$utrace" record -A -o "$samples/version-1.utrace" -- ./orders
"$utrace" replay -i "$samples/version-1.utrace" -o "$samples/version-1.txt"
chmod 644 "$samples"/version-1.*
