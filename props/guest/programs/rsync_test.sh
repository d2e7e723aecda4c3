#!/usr/bin/env bash
# rsync's daemon: at each end a process forks in mid-stream, and one reads while the other writes.
# That keeps it on TCP.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs rsync
favour_the_bypass
hurry_tcp

begin "a tree, up and down"
mkdir -m 777 tree store
for i in {1..20}; do random_file "tree/$i" $((i * 10000)); done
printf '[store]\npath = %s\nread only = no\nuse chroot = yes\n' "$PWD/store" >rsyncd.conf
"${run[@]}" rsync --daemon --config rsyncd.conf --port "$port" --log-file "$PWD/log"
await_server
"${run[@]}" rsync --recursive tree/ "rsync://$host:$port/store"
"${run[@]}" rsync --recursive "rsync://$host:$port/store" returned
diff -r tree returned || fail "the tree changed on its way"
went_by_tcp 4200000
