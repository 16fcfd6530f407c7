"""Posts one Binding for each pod and decides nothing, to show the API server's ceiling.

usage: bind_loop.py KUBECONFIG PLAN, both JSON; PLAN maps pods to nodes. Like a scheduler, it stays
until it is stopped. It speaks HTTP by hand because it shares its cores with the server.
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


def request(pod: str, node: str, token: str) -> bytes:
    body = json.dumps({"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}})
    return (
        f"POST /api/v1/namespaces/default/pods/{pod}/binding HTTP/1.1\r\n"
        f"Host: localhost\r\nAuthorization: Bearer {token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def post_each(requests: Iterator[bytes], server: str, tls: ssl.SSLContext) -> None:
    url = urlsplit(server)
    reader, writer = await asyncio.open_connection(url.hostname, url.port, ssl=tls)
    for each in requests:
        writer.write(each)
        head = await reader.readuntil(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 201"):
            raise RuntimeError(f"a Binding was refused: {head.decode()}")
        await reader.readexactly(int(head.partition(b"Content-Length:")[2].split()[0]))
    writer.close()


async def bind_all(kubeconfig: Path, plan: Path) -> None:
    config = json.loads(kubeconfig.read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
    nodes = json.loads(plan.read_text())
    requests = iter([request(pod, node, token) for pod, node in nodes.items()])
    await asyncio.gather(*(post_each(requests, cluster["server"], tls) for _ in range(CONNECTIONS)))


if __name__ == "__main__":
    asyncio.run(bind_all(Path(sys.argv[1]), Path(sys.argv[2])))
    signal.pause()
