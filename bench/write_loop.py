"""Sends writes that were planned for it and decides nothing, to show the API server's ceiling.

usage: write_loop.py KUBECONFIG PLAN, both JSON. PLAN is a list of tasks, of which 32 run at a time.
A task is a list of [method, path, body], sent one after the other; a PATCH is a merge patch. Like a
scheduler, it stays until it is stopped. It speaks HTTP by hand because it shares its cores with the
server.
"""

import asyncio
import json
import signal
import ssl
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

CONNECTIONS = 32


def request(token: str, method: str, path: str, body: object) -> bytes:
    text = json.dumps(body, separators=(",", ":"))
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n{text}"
    ).encode()


async def read_body(reader: asyncio.StreamReader, head: bytes) -> bytes:
    if length := head.partition(b"Content-Length:")[2]:
        return await reader.readexactly(int(length.split()[0]))
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:size]
    await reader.readline()
    return body


async def send_each(tasks: Iterator[list[bytes]], server: str, tls: ssl.SSLContext) -> None:
    url = urlsplit(server)
    reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=tls)
    for task in tasks:
        for each in task:
            writer.write(each)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await read_body(reader, head)
            if not head.startswith(b"HTTP/1.1 2"):
                raise RuntimeError(f"a write was refused: {(head + body).decode()}")
    writer.close()


async def send_all(kubeconfig: Path, plan: Path) -> None:
    config = json.loads(kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    tasks = iter(
        [[request(token, *each) for each in task] for task in json.loads(plan.read_text())]
    )
    await asyncio.gather(*(send_each(tasks, cluster["server"], tls) for _ in range(CONNECTIONS)))


if __name__ == "__main__":
    asyncio.run(send_all(Path(sys.argv[1]), Path(sys.argv[2])))
    signal.pause()
