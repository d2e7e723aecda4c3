#!/usr/bin/env bash
# OpenSSH: the server forks, executes itself, and talks from a chrooted child under seccomp.
# The connection passes through exec, so it stays on TCP.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs sshd ssh ssh-keygen
favour_the_bypass
hurry_tcp

begin "a remote command echoes 2 MB"
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
echo "[$host]:$port $(<host_key.pub)" >known_hosts
# These mounts are the job's own.
mkdir -p /run/sshd
{ grep -v '^sshd:' /etc/passwd && echo 'sshd:x:990:65534::/run/sshd:/usr/sbin/nologin' &&
  echo 'visitor:*:991:65534::/:/bin/sh'; } >passwd
mount --bind passwd /etc/passwd

start_sshd() {
  "${run[@]}" "$(command -v sshd)" -f /dev/null -E "$PWD/log" -h "$PWD/host_key" -p "$port" \
    -o "AuthorizedKeysFile=$PWD/user_key.pub" -o StrictModes=no -o "PidFile=$PWD/sshd.pid"
  await_server
}
remote() {
  "${run[@]}" ssh -F /dev/null -i user_key -o UserKnownHostsFile=known_hosts -o BatchMode=yes \
    -p "$port" "visitor@$host" "$@" || fail "$(<log)"
}

start_sshd
random_file sent 2000000
remote cat <sent >echoed
same_bytes sent echoed
went_by_tcp 4000000

echo "        ssh -f returns, and its session outlives a restart of sshd"
mkfifo -m 666 later
remote -f "echo first; cat $PWD/later" >session
eventually 60 test -s session
kill "$(<sshd.pid)"
has_no_listener() { ! has_tcp_listener; }
eventually 60 has_no_listener
start_sshd
cat sent >later
has_all() { { echo first && cat sent; } | cmp -s - session; }
eventually 60 has_all
expect again remote echo again
