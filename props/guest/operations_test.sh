#!/usr/bin/env bash
# weir doctor with a device, and what weir run does that takes root to show.
# shellcheck source=props/guest/checks.sh
source "$WEIR_ROOT/props/guest/checks.sh"
mkdir bin lib
mv weir bin
cp "$WEIR_ROOT/bazel-bin/tools/preload/libweir-preload.so" lib
PATH=$PWD/bin:$PATH

as_nobody() { setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; }

# doctor_says STATUS PATTERN [WRAPPER...]
doctor_says() {
  local status=0
  "${@:3}" weir doctor >report || status=$?
  [[ $status == "$1" && $(<report) =~ $2 ]] || fail "status $status, and: $(<report)"
}

begin "the doctor finds a healthy host"
doctor_says 0 'rxe0/1 has 192\.0\.2\.1, 2001:db8::1.*arrived intact'
cat report

# refused PROGRAM CAUSE
refused() {
  local status=0
  as_nobody weir run --require-rdma -- "$1" 2>errors || status=$?
  ((status == 126)) || fail "the status is $status"
  complained errors "$2"
}

begin "weir run refuses programs from which the loader would leave the preload out"
mkdir rights
mount -t tmpfs rights rights
for mode in 4755 2755 711 755; do install -m $mode /bin/true rights/$mode; done
setcap cap_net_bind_service=ep rights/755
refused rights/4755 "changes its user or group"
refused rights/2755 "changes its user or group"
refused rights/711 "cannot be read"
refused rights/755 "has file capabilities"
weir run --require-rdma -- sh -c 'rights/4755 && rights/755' # Root gains nothing by them.
as_nobody --no-new-privs weir run --require-rdma -- rights/4755
mount -o remount,nosuid rights
as_nobody weir run --require-rdma -- sh -c 'rights/4755 && rights/755'

begin "the doctor finds too little locked memory, and a lack of permission"
chmod 666 /dev/infiniband/*
doctor_says 1 'problem +transfer.*ulimit -l' as_nobody prlimit --memlock=8192
chmod 600 /dev/infiniband/*
doctor_says 1 'problem +permissions +this user may not open rxe0' as_nobody

begin "the doctor finds a port with no address"
ip address flush dev d0
doctor_says 1 'rxe0/1 has no IP address.*ip address add'
