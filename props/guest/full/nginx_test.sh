#!/usr/bin/env bash
# nginx as a daemon with two unprivileged workers and sendfile, under curl and wrk.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for tools/vm}/props/guest/programs.sh" "$@"
needs nginx curl wrk

fetch() { "${run[@]}" curl --silent --show-error --fail "${@:2}" "http://$host:$port/$1"; }

begin "curl: a download, a range and an upload"
mkdir -m 777 site site/uploads
random_file site/large 5000000
echo small >site/small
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
  fastcgi_temp_path site/fastcgi;
  scgi_temp_path site/scgi;
  uwsgi_temp_path site/uwsgi;
  server {
    listen $port;
    root site;
    location /uploads { dav_methods PUT; }
    location /worker { return 200 \$pid; }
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
went_by_rdma 14000000

echo "        nginx as its own proxy"
fetch proxied/large --output proxied
same_bytes site/large proxied
went_by_rdma 10000000

if [[ $carrier == weir ]]; then
  echo "        rsockets clients, which the master relays to the workers"
  clients=()
  for i in 1 2 3; do
    printf 'GET /large HTTP/1.0\r\nRange: bytes=0-299999\r\n\r\n' |
      rsockets_cat connect "$host" "$port" >"reply$i" &
    clients+=($!)
  done
  for each in "${clients[@]}"; do wait "$each"; done
  for i in 1 2 3; do same_bytes <(head -c 300000 site/large) <(tail -c 300000 "reply$i"); done
  went_by_rdma 900000
fi

echo "        wrk: 16 connections, every body checked"
cat >check.lua <<'LUA'
function response(status, headers, body)
  if status ~= 200 or body ~= "small\n" then os.exit(1) end
end
LUA
"${run[@]}" wrk -t 2 -c 16 -d 10m --timeout 60s -s check.lua "http://$host:$port/small" >report &
load=$!
# Workers own their connections, except one that a stalled worker was too slow to accept.
eventually 120 stat_shows '.connections | map(select(.program == "nginx")) |
  length >= 16 and any(.path == "rdma" and .bytes_sent > 5000)'
sleep 3
kill -INT "$load"
wait "$load"
grep -E '^ +[1-9][0-9]+ requests in' report || fail "$(<report)"
! grep 'Socket errors' report || fail "wrk met errors"
went_by_rdma 0

echo "        a reload replaces the workers"
master=$(<nginx.pid)
mapfile -t workers < <(pgrep --parent "$master")
kill -HUP "$master"
for worker in "${workers[@]}"; do eventually 60 has_ended "$worker"; done
[[ " ${workers[*]} " != *" $(fetch worker) "* ]] || fail "an old worker answered"
expect small fetch small
kill -QUIT "$master"
eventually 60 test ! -e nginx.pid
[[ ! -s errors ]] || fail "$(<errors)"
went_by_rdma 0
