#!/usr/bin/env bash
# Node.js: a cluster, whose primary accepts each connection and passes it to a worker.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
hash node || fail "install nodejs first"
favour_the_bypass
hurry_tcp

cat >echo.js <<'JS'
const assert = require('assert'), cluster = require('cluster'), http = require('http');
const [host, port] = process.argv.slice(2);
const sent = require('fs').readFileSync('sent');

const ask = () => new Promise(done => {
  http.request({host, port, method: 'POST'}, async reply => {
    assert(Buffer.concat(await reply.toArray()).equals(sent));
    done();
  }).end(sent);
});

if (cluster.isPrimary) {
  const worker = cluster.fork().on('listening', async () => {
    await Promise.all([ask(), ask(), ask()]);
    console.log('echoed');
    worker.kill();
  });
} else {
  http.createServer((request, reply) => request.pipe(reply)).listen(port, host);
}
JS

begin "three requests of 1 MB, echoed"
random_file sent 1000000
# With this, libuv would change its epoll sets through io_uring.
UV_USE_IO_URING=1 expect echoed "${run[@]}" node echo.js "$host" "$port"
went_by_tcp 6000000
