"""Serve the model over HTTP, with a page to try it on."""

import ipaddress
import os
import socket
from argparse import ArgumentParser, Namespace

import torch

from ..ensemble.files import model_title
from ..errors import HsHubError
from ..pipeline import EnsemblePipeline
from .options import add_model_options, load_pipeline

KEY_VARIABLE = "HS_HUB_API_KEY"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; any but loopback needs an API key")
    parser.add_argument("--api-key", help=f"what clients must send as a bearer token (default: ${KEY_VARIABLE})")
    add_model_options(parser)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise HsHubError(f"Can't listen on {host}, port {port} ({error}). Choose another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each short answer waits 40 ms
    return listener


def _load_without_workers(options: Namespace) -> EnsemblePipeline:
    """Once two threads have OpenMP workers, these sleep between operations, which costs a tenth of the speed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return load_pipeline(options)
    finally:
        torch.set_num_threads(threads)


def run(options: Namespace) -> None:
    key = options.api_key or os.environ.get(KEY_VARIABLE)
    if not key and not is_loopback(options.host):
        raise HsHubError(f"On {options.host!r} other machines could use the service. Set an API key in {KEY_VARIABLE}.")
    try:
        import uvicorn

        from ..serving.app import create_app
    except ImportError as error:
        raise HsHubError(
            'Serving needs FastAPI and uvicorn. In the project\'s folder, run: pip install ".[serve]"'
        ) from error
    with listen(options.host, options.port) as listener:
        clf = _load_without_workers(options)
        licence = (clf.model.config.about.get("licence") or "none stated").upper()
        note = " (non-commercial use only)" if "-NC" in licence else ""
        print(
            f"Model: {model_title(options.model)}, {len(clf.model.members)} members, mode {options.mode}. "
            f"Licence: {licence}{note}."
        )
        host = f"[{options.host}]" if ":" in options.host else options.host
        print(f"Listening on http://{host}:{listener.getsockname()[1]}", flush=True)
        # No access log: an address can carry a user's text.
        config = uvicorn.Config(create_app(clf, key, options.host), log_level="warning", access_log=False)
        uvicorn.Server(config).run([listener])
