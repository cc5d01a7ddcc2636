#!/bin/bash
# Runs end-to-end tests, or a command, on one of Debian's kernels under qemu.
#
#     tools/vm.sh 6.1 tests/e2e/test_timeline.py -k syscalls
#     tools/vm.sh 6.12 -- build/utrace doctor
#
# The machine has two CPUs and no network. It sees the host's files, and of what it writes only
# what is under build/ lasts. Both output streams come on standard output, and the exit status is
# the command's. VM_TIMEOUT limits the run (default: 30m).
# Without KVM its clock can run at the wrong speed, so times measured there mean nothing.
set -euo pipefail

# In the order of their dependencies. A kernel has some of them built in.
modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
  netfs fscache 9pnet 9pnet_virtio 9p overlay)

fail() {
  echo "vm.sh: $*" >&2
  exit 125
}

# Makes the folder $kernel, with the image and the modules that the machine needs.
fetch_kernel() {
  local package module
  package=$(apt-cache pkgnames "linux-image-$version." | grep -E '[0-9]-amd64-unsigned$' |
    sort -V | tail -1) || fail "apt knows no Linux $version: run apt-get update, or try 6.1 or 6.12"
  (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
  dpkg-deb -x "$scratch"/*.deb "$scratch/package"
  mkdir -p "$scratch/kernel/modules"
  for module in "${!modules[@]}"; do
    find "$scratch/package" -name "${modules[module]}.ko*" -exec xzcat -f {} + \
      >"$scratch/kernel/modules/$((module + 10)).ko"
  done
  find "$scratch/kernel/modules" -empty -delete
  mv "$scratch"/package/boot/vmlinuz-* "$scratch/kernel/image"
  mv -T "$scratch/kernel" "$kernel" || [ -d "$kernel" ]
}

# Prints the script that the machine runs, once its root is in place.
write_job() {
  local name
  for name in PATH HOME LANG CARGO_HOME RUSTUP_HOME "${!UTRACE@}"; do
    [ -z "${!name:-}" ] || printf 'export %s=%q\n' "$name" "${!name}"
  done
  printf 'export TMPDIR=/run/tmp\ncd %q\n' "$PWD"
  printf '%q ' "${command[@]}"
  printf '</dev/null 2>&1 | cat >/dev/ttyS1\n'
  printf 'echo "%s" >%q\n' "\${PIPESTATUS[0]}" "$scratch/status"
}

make_initramfs() {
  local files=$scratch/initramfs
  mkdir "$files"
  cp -r "$kernel/modules" "$root/tools/vm/init" "$(command -v busybox)" "$files"
  write_job >"$files/job"
  echo "$build" >"$files/build_path"
  (cd "$files" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/initramfs.cpio"
}

boot() {
  # With a thread for each CPU, qemu 7.2 can run stale code where the kernel has patched itself.
  local accelerator=(-accel "tcg,thread=single" -cpu Nehalem)
  # A /dev/kvm without these instructions runs only kernels that were built for it.
  if [ -w /dev/kvm ] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
    accelerator=(-accel kvm -cpu host)
  fi
  timeout --foreground "${VM_TIMEOUT:-30m}" qemu-system-x86_64 "${accelerator[@]}" \
    -smp 2 -m 2g -nodefaults -nic none -display none -no-reboot \
    -kernel "$kernel/image" -initrd "$scratch/initramfs.cpio" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests tsc=reliable" \
    -serial "file:$scratch/console" -serial stdio \
    -virtfs "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap" \
    -virtfs "local,path=${build//,/,,},mount_tag=build,security_model=none,multidevs=remap" \
    </dev/null
}

[[ ${1:-} =~ ^[0-9]+\.[0-9]+$ ]] ||
  fail "usage: tools/vm.sh 6.1|6.12 [PYTEST ARGUMENTS | -- COMMAND...]"
version=$1
shift
if [ "${1:-}" = -- ]; then
  command=("${@:2}")
  [ ${#command[@]} -gt 0 ] || fail "no command follows --"
else
  command=(pytest-3 "$@")
fi
for tool in qemu-system-x86_64 busybox; do
  command -v $tool >/dev/null || fail "$tool is missing: install qemu-system-x86 and busybox-static"
done

root=$(realpath "$(dirname "$0")/..")
mkdir -p "$root/build/vm"
build=$(realpath "$root/build")
kernel=$build/vm/$version
scratch=$(mktemp -d "$build/vm/run.XXXXXX")
trap 'rm -rf "$scratch"' EXIT

[ -d "$kernel" ] || fetch_kernel
make_initramfs
boot || true
if [ ! -s "$scratch/status" ]; then
  tail -40 "$scratch/console" >&2
  fail "the machine stopped, or ran out of time, before the command ended"
fi
exit "$(cat "$scratch/status")"
