"""Many clients, each sending one text at a time, against the pipeline on the same texts as a list."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from urllib.request import urlopen

from .common import detector, distinct, header, official, rate, row

CLIENTS = (32, 320)
TEXTS = 640


@contextmanager
def _server(mode: str) -> Iterator[str]:
    command = [sys.executable, "-m", "hs_hub", "serve", "--port", "0", "--mode", mode]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.split()[-1] for line in server.stdout or () if line.startswith("Listening"))
        finally:
            server.terminate()


def _send(address: str, clients: int, texts: list[str]) -> list[bytes]:
    def ask(text: str) -> bytes:
        with urlopen(f"{address}/classify", json.dumps({"inputs": text}).encode(), timeout=60) as response:
            return bytes(response.read())

    with ThreadPoolExecutor(clients) as threads:
        return list(threads.map(ask, texts))


def run(data: str) -> None:
    texts = distinct(official(data, "test")[0].texts, TEXTS)
    header("Tweets a second", "server", "pipeline", "ratio")
    for mode in ("full", "fast"):
        batch = rate(detector(mode=mode), texts)
        with _server(mode) as address:
            for clients in CLIENTS:
                served = rate(partial(_send, address, clients), texts)
                row(f"{mode}, {clients} clients", served, batch, served / batch)
