#!/bin/sh
# The first process of a test host, already in its namespaces: lay out the file systems, then become systemd.
set -eu
name=$1 directory=$2 sandbox=$3
[ $$ = 1 ] || { echo "boot.sh must be the first process of a new PID namespace." >&2; exit 1; }

cd "$directory"
mkdir upper work root
mount -t overlay -o "lowerdir=$TEST_HOSTS_ROOT,upperdir=upper,workdir=work" overlay root
cd root

echo "$name" > etc/hostname
touch etc/hosts
mount --bind -o ro "$sandbox/names" etc/hosts
for home in home/*; do
    install -D -m 644 "$sandbox/key.pub" "$home/.ssh/authorized_keys"
done

# The kernel is the machine's, so its settings are read-only here.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run

mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do
    cp -a "/dev/$device" dev/
done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx

pivot_root . mnt
cd /
umount --lazy /mnt
mount --make-rshared /
exec env -i container=outage-recovery /usr/bin/setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-syslog \
    /lib/systemd/systemd
