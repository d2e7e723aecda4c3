#!/usr/bin/env bash
# nginx as a daemon with two unprivileged workers and sendfile, under curl and wrk.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs nginx curl wrk
favour_the_bypass

fetch() { "${run[@]}" curl --silent --show-error --fail "${@:2}" "http://$host:$port/$1"; }

begin "curl: a download, a range and an upload"
mkdir -m 777 site site/uploads
random_file site/large 5000000
random_file site/page 16384
cat >nginx.conf <<CONF
user nobody nogroup;
worker_processes 2;
pid nginx.pid;
error_log errors warn;
events {}
http {
  access_log off;
  sendfile on;
  tcp_nopush on;
  client_max_body_size 0;
  client_body_temp_path site/body;
  proxy_temp_path site/proxy;
  proxy_max_temp_file_size 0;
  fastcgi_temp_path site/fastcgi;
  scgi_temp_path site/scgi;
  uwsgi_temp_path site/uwsgi;
  server {
    listen $port;
    root site;
    location /uploads { dav_methods PUT; }
    location /paced/ { alias site/; limit_rate 4m; }
    location /proxied/ { proxy_pass http://$host:$port/; }
  }
}
CONF
"${run[@]}" nginx -p "$PWD" -c nginx.conf -e errors
await_server
fetch large --output downloaded
same_bytes site/large downloaded
fetch large --range 1000001- --output part
same_bytes <(tail -c +1000002 site/large) part
fetch uploads/copy --upload-file site/large
same_bytes site/large site/uploads/copy
went_by_bypass 14000000

echo "        nginx as its own proxy"
fetch proxied/large --output proxied
same_bytes site/large proxied
went_by_bypass 10000000

stop_nginx() {
  kill -QUIT "$(<nginx.pid)"
  eventually 60 test ! -e nginx.pid
  [[ ! -s errors ]] || fail "$(<errors)"
}
stop_nginx

use_default_settings
echo "        sustained load, with default settings: 4 connections of wrk, every body checked"
"${run[@]}" nginx -p "$PWD" -c nginx.conf -e errors
await_server
cat >check.lua <<'LUA'
local page = io.open("site/page"):read("*a")
function response(status, headers, body)
  if status ~= 200 or body ~= page then os.exit(1) end
end
function done(summary) io.open("bytes", "w"):write(summary.bytes) end
LUA

# Sets `load`, which goes on until stop_load.
start_load() {
  "${run[@]}" wrk -t 1 -c "$1" -d 10m --timeout 60s -s check.lua "http://$host:$port/page" >report &
  load=$!
}
stop_load() {
  kill -INT "$load"
  wait_for "$load"
  grep -E '^ +[1-9][0-9]+ requests in' report || fail "$(<report)"
}

start_load 4
sleep $((2 * load_seconds))
stop_load
! grep 'Socket errors' report || fail "wrk met errors"
went_by_bypass "$(<bytes)" 90

# A worker that retires closes its idle connections. wrk would count that as an error, on TCP too, so
# each client here asks once, and reads at a pace that makes its download span a reload.
echo "        ten reloads under six clients"
stop_nginx
favour_the_bypass
"${run[@]}" nginx -p "$PWD" -c nginx.conf -e errors
await_server
download_until_done() {
  until [[ -e reloaded ]]; do
    fetch paced/large | cmp - site/large
    echo >>downloads
  done
}
clients=()
for _ in {1..6}; do
  download_until_done &
  clients+=($!)
done
master=$(<nginx.pid)
has_open_bypasses() {
  [[ $carrier != weir ]] || awk '/ is open/ { ++n } / has closed/ { --n } END { exit n < 2 }' "$WEIR_LOG"
}
has_new_workers() { (($(pgrep --parent "$master" | grep -cvxF "$workers") >= 2)); }
for _ in {1..10}; do
  eventually 60 has_open_bypasses
  workers=$(pgrep --parent "$master")
  kill -HUP "$master"
  eventually 60 has_new_workers
  sleep 0.2
done
touch reloaded
wait_for "${clients[@]}"
for worker in $workers; do eventually 60 has_ended "$worker"; done
stop_nginx
went_by_bypass $(($(wc -l <downloads) * 5000000))
