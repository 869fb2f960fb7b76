"""Serve the model over HTTP, with a page to try it on."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial

from ..choices import KEY_VARIABLE
from .options import add_model_options, load_pipeline


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1; any but loopback needs an API key")
    parser.add_argument("--api-key", help=f"what clients must send as a bearer token (default: ${KEY_VARIABLE})")
    add_model_options(parser)


def run(options: Namespace) -> None:
    from ..ensemble.files import model_title
    from ..pipeline import EnsemblePipeline
    from ..serving.server import serve

    def announce(clf: EnsemblePipeline, address: str) -> None:
        licence = (clf.model.config.about.get("licence") or "none stated").upper()
        note = " (non-commercial use only)" if "-NC" in licence else ""
        model = f"{model_title(options.model)}, {len(clf.model.members)} members, mode {options.mode}"
        print(f"Model: {model}. Licence: {licence}{note}.\nListening on {address}", flush=True)

    key = options.api_key or os.environ.get(KEY_VARIABLE)
    serve(partial(load_pipeline, options), options.host, options.port, key, announce)
