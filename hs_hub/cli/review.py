"""Open a scored file as a work queue in the browser."""

import webbrowser
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from threading import Thread

from .options import add_model_options, add_reading_options, arguments_of, load_pipeline


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("scored", type=Path, metavar="SCORED", help="a file that `hs-hub score` wrote")
    parser.add_argument(
        "--output", "-o", type=Path, metavar="DECISIONS", help="CSV, TSV or JSON Lines (default: SCORED-decisions.csv)"
    )
    parser.add_argument("--port", type=int, default=0, help="default: any that is free")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    add_model_options(parser, default=None)
    add_reading_options(parser, labelled=False)


def run(options: Namespace) -> None:
    from ..files.scored import read_record
    from ..serving.server import review

    def announce(decisions: Path, address: str) -> None:
        print(f"Decisions go to {decisions}. Stop with Ctrl+C.\nListening on {address}", flush=True)
        if not options.no_browser:
            Thread(target=webbrowser.open, args=(address,), daemon=True).start()  # some browsers don't return

    options.model = options.model or read_record(options.scored).get("model", "bundled")
    arguments = arguments_of(options, "no_browser", "model", "mode", "device")
    review(**arguments, load=partial(load_pipeline, options), ready=announce)
