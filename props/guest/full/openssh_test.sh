#!/usr/bin/env bash
# OpenSSH: the server forks, executes itself, and talks from a chrooted child under seccomp.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs sshd ssh ssh-keygen

begin "a remote command echoes 2 MB"
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
echo "[$host]:$port $(<host_key.pub)" >known_hosts
# These change only the guest.
mkdir -p /run/sshd
id sshd &>/dev/null || echo 'sshd:x:990:65534::/run/sshd:/usr/sbin/nologin' >>/etc/passwd
echo 'visitor:*:991:65534::/:/bin/sh' >>/etc/passwd
"${run[@]}" "$(command -v sshd)" -f /dev/null -E "$PWD/log" -h "$PWD/host_key" -p "$port" \
  -o "AuthorizedKeysFile=$PWD/user_key.pub" -o StrictModes=no
await_server
random_file sent 2000000
for _ in 1 2; do
  "${run[@]}" ssh -F /dev/null -i user_key -o UserKnownHostsFile=known_hosts -o BatchMode=yes \
    -p "$port" "visitor@$host" cat <sent >echoed || fail "$(<log)"
  same_bytes sent echoed
done
went_by_rdma 8000000
