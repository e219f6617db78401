#!/busybox sh
# The guest's first process. When it ends the kernel panics, and QEMU exits.
set -e
/busybox mkdir -p /dev /proc /sys /run /tmp /usr /shares
/busybox mount -t devtmpfs dev /dev
exec </dev/null >/dev/console 2>&1
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t tmpfs run /run
for module in /modules/*; do /busybox insmod "$module"; done

share() {
    /busybox mkdir -p "$2"
    /busybox mount -t 9p -o trans=virtio,version=9p2000.L,ro,cache=loose,msize=512000 "$1" "$2"
}
share unpacked /shares/unpacked
share usr /shares/usr
/busybox mount -t overlay -o lowerdir=/shares/unpacked:/shares/usr usr /usr
for folder in bin sbin lib lib64; do /busybox ln -s "usr/$folder" "/$folder"; done
export PATH=/usr/sbin:/usr/bin

# This differs from run to run: it mounts Python and the checkout, then becomes server.py.
. /start
