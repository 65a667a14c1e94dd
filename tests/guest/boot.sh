#!/usr/bin/env bash
# usage: boot.sh INIT PROGRAM...
# Boots Debian's kernel under QEMU's emulator, with the programs in /bin, and passes if INIT does.
# It boots twice, since the kernel bounces all DMA or none.
set -euo pipefail
kernel=${TBUF_GUEST_KERNEL:?is not set: run the tests through tools/test.sh}
root=$TEST_TMPDIR/root
console=$TEST_TMPDIR/console

# Lists a module after those that it needs.
add_module() {
  local file=$root/modules/$1.ko needed
  [[ ! -e $file ]] || return 0
  xz -dc "$(find "$kernel" -name "$1.ko.xz")" >"$file"
  for needed in $(grep -zaoP '^depends=\K.*' "$file" | tr ',\0' '  '); do add_module "$needed"; done
  echo "$1" >>"$root/modules/order"
}

mkdir -p "$root"/{bin,dev,lib,lib64,modules,proc,sys,tmp}
install "$1" "$root/init"
shift
install /bin/busybox "$@" "$root/bin"
ldd "$@" | awk '$2 == "=>" && !seen[$1]++ { print $3 }' | xargs cp --target-directory="$root/lib"
cp /lib64/ld-linux-x86-64.so.2 "$root/lib64"
add_module uio_pci_generic
add_module vgem
add_module vivid
(cd "$root" && find . | cpio --create --format=newc --owner=0:0 --quiet) >"$TEST_TMPDIR/initrd"

# edu is a DMA engine, and the SCSI card lends its 8 KiB of RAM to UIO.
# memmap reserves 64 MiB at 512 MiB.
boot() {
  qemu-system-x86_64 -accel tcg -cpu Nehalem -m 1G -nodefaults -nic none -display none -no-reboot \
    -serial stdio -device edu,dma_mask=0xffffffffffffffff -device lsi53c895a \
    -kernel "$kernel"/boot/vmlinuz-* -initrd "$TEST_TMPDIR/initrd" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off hugepages=48 memmap=64M\$0x20000000 $* tbuf_guest" \
    </dev/null | tr -d '\r' | tee "$console"
  grep -qx 'guest: passed' "$console"
}

boot
boot swiotlb=1024,force iommu=soft # Only with the second does the kernel log where its pool lies.
