"""The `hs-hub` command. Each module declares its options at once, and imports its machinery only when run."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..errors import HsHubError
from .options import printable

COMMANDS = (
    *("classify", "explain", "score", "summarise", "review", "adapt", "evaluate", "calibrate", "serve"),
    *("train", "experiment", "push", "export"),
)


class _Printer(logging.Handler):
    """Prints what the library logs. For training that is the command's result; for the others it is an aside."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("hs_hub.training"):
            print("\n".join(map(printable, record.getMessage().split("\n"))), flush=True)
        else:
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


def _terminate(number: int, _: object) -> None:
    """By an exception, so that temporary files with users' rows are removed on the way out."""
    raise SystemExit(128 + number)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hs-hub", description="Italian hate-speech detection.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f".{name}", __name__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_options(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows pipe can't take an emoji
    logger = logging.getLogger("hs_hub")
    logger.handlers, logger.propagate = [_Printer()], False
    logger.setLevel(logging.INFO)
    handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        import_module("..registered", __name__)
        options.run(options)
    except BrokenPipeError:  # the reader left, as `head` does; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (HsHubError, OSError) as error:
        print(f"hs-hub: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("hs-hub: interrupted.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, handler)
    return 0
