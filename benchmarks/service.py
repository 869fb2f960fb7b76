"""Thirty-two clients, each sending one text at a time, against the pipeline on the same texts as a list."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

from .common import detector, distinct, header, official, rate, row

CLIENTS = 32


def run(data: str) -> None:
    texts = distinct(official(data, "test")[0].texts, 384)
    batch = rate(detector(), texts)
    with subprocess.Popen(
        [sys.executable, "-m", "hs_hub", "serve", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            address = next(line.split()[-1] for line in server.stdout or () if line.startswith("Listening"))

            def ask(text: str) -> bytes:
                with urlopen(f"{address}/classify", json.dumps({"inputs": text}).encode(), timeout=60) as response:
                    return bytes(response.read())

            with ThreadPoolExecutor(CLIENTS) as clients:
                served = rate(lambda some: list(clients.map(ask, some)), texts)
        finally:
            server.terminate()
    header("Tweets a second", "server", "pipeline", "ratio")
    row(f"{CLIENTS} clients", served, batch, served / batch)
