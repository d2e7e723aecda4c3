#!/usr/bin/env bash
# Python: http.server with urllib, and asyncio's streams and sendfile.
# shellcheck source=props/guest/programs.sh
source "${WEIR_ROOT:?this is a job for run-jobs}/props/guest/programs.sh" "$@"
needs /usr/bin/python3
favour_the_bypass

random_file sent 2000000

begin "http.server, fetched by four threads"
"${run[@]}" /usr/bin/python3 -m http.server "$port" >log 2>&1 &
await_server
"${run[@]}" /usr/bin/python3 - "http://$host:$port/sent" <<'PYTHON'
import concurrent.futures, sys, urllib.request

with concurrent.futures.ThreadPoolExecutor(4) as pool:
    bodies = list(pool.map(lambda url: urllib.request.urlopen(url).read(), [sys.argv[1]] * 4))
assert bodies == [open("sent", "rb").read()] * 4
PYTHON
kill $!
went_by_bypass 8000000

begin "asyncio: an echo server and six clients in one loop"
"${run[@]}" /usr/bin/python3 - "$host" "$port" <<'PYTHON'
import asyncio, sys

async def echo(reader, writer):
    writer.transport.set_write_buffer_limits(1 << 30)  # A client does not read during its sendfile.
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()

async def client(by_sendfile):
    reader, writer = await asyncio.open_connection(*sys.argv[1:])
    reply = asyncio.create_task(reader.read())
    with open("sent", "rb") as file:
        if by_sendfile:
            await asyncio.get_running_loop().sendfile(writer.transport, file, fallback=False)
        else:
            writer.write(file.read())
    writer.write_eof()
    return await reply

async def main():
    async with await asyncio.start_server(echo, *sys.argv[1:]):
        return await asyncio.gather(*(client(i % 2) for i in range(6)))

assert asyncio.run(main()) == [open("sent", "rb").read()] * 6
PYTHON
went_by_bypass 24000000
