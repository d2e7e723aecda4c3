#!/usr/bin/env bash
# git's daemon: each connection passes through two more programs, by fork and exec. They have
# it as their standard streams, so it stays on TCP.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs git
favour_the_bypass
hurry_tcp

begin "a push and a clone"
git init --quiet --bare --initial-branch main store
git init --quiet --initial-branch main work
random_file work/file 500000
git -C work add file
git -C work -c user.name=test -c user.email=test@example.org commit --quiet --message first
"${run[@]}" git daemon --export-all --enable=receive-pack --base-path="$PWD" --port="$port" &
await_server
"${run[@]}" git -C work push --quiet "git://$host:$port/store" main
"${run[@]}" git clone --quiet "git://$host:$port/store" copy
same_bytes work/file copy/file
went_by_tcp 1000000
