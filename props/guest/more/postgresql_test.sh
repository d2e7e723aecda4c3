#!/usr/bin/env bash
# PostgreSQL: a forked backend for each client, which waits in epoll with a signalfd.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
PATH=$(pg_config --bindir):$PATH
hash postgres pgbench || fail "install postgresql first"
favour_the_bypass

sql() { "${run[@]}" psql --quiet --tuples-only --no-align --command "$1"; }

begin "a table, in and out"
export PGHOST=$host PGPORT=$port PGUSER=nobody PGDATABASE=postgres
install -d -o nobody data
"${nobody[@]}" initdb --no-sync --no-locale data >log
echo "host all all $host/32 trust" >>data/pg_hba.conf
"${nobody[@]}" "${run[@]}" postgres -D data -F -h "$host" -k '' 2>log &
await_server
eventually 60 "${run[@]}" pg_isready --quiet
seq 1000000 >sent
sql 'create table numbers (n int); create table counter as select 0 as n'
sql 'copy numbers from stdin' <sent
sql 'copy numbers to stdout' >returned
same_bytes sent returned

echo "        four clients increment one counter"
"${run[@]}" pgbench --no-vacuum --client 4 --transactions 50 --file - <<<'update counter set n = n + 1' >log
expect 200 sql 'select n from counter'
went_by_bypass $((2 * $(wc -c <sent)))
