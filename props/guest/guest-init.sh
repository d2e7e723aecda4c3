#!/busybox sh
# shellcheck shell=dash
# The first process of tools/vm's guest. If any step fails it exits, which stops the guest.
set -e

/busybox mkdir -p /bin /host /scratch /guest
/busybox --install -s /bin
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
for module in /modules/*; do insmod "$module"; done

# The host's files, under a layer of memory that takes every change.
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t tmpfs scratch /scratch
mkdir /scratch/changes /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/changes,workdir=/scratch/work guest /guest

mount -t proc proc /guest/proc
mount -t sysfs sysfs /guest/sys
mount -t devtmpfs devtmpfs /guest/dev
mkdir /guest/dev/pts /guest/dev/shm
mount -t devpts devpts /guest/dev/pts
mount -t tmpfs shm /guest/dev/shm
mount -t tmpfs run /guest/run
ln -s /proc/self/fd /guest/dev/fd
ln -s fd/0 /guest/dev/stdin
ln -s fd/1 /guest/dev/stdout
ln -s fd/2 /guest/dev/stderr
mkdir /guest/run/exchange
mkdir -m 1777 /guest/run/tmp
mount -t 9p -o trans=virtio,version=9p2000.L exchange /guest/run/exchange

# shellcheck disable=SC2016  # The inner shell expands these.
exec switch_root /guest /bin/bash -ec '
  export HOME=/root TMPDIR=/run/tmp
  ulimit -l unlimited
  ulimit -n 65536
  # libibverbs loads every provider that is listed, which is most of the time to start a program.
  find /etc/libibverbs.d -type f ! -name rxe.driver -delete
  ip link set lo up
  add_device() {
    ip link add d0 mtu 9000 up type dummy
    ip address add 192.0.2.1/24 dev d0
    ip address add 2001:db8::1/64 dev d0 nodad
    rdma link add rxe0 type rxe netdev d0
  }
  export -f add_device # For run-jobs.
  add_device
  echo 1 >/sys/devices/system/cpu/cpu1/online

  cd /run/exchange
  : >started
  status=0
  bash job </dev/null >>stdout 2>>stderr || status=$?
  echo $status >status
  exec /bin/busybox poweroff -f'
