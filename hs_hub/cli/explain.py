"""Show the words that drove a text's verdict."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from .options import add_model_options, load_pipeline, printable

COLOURS = {"hate": "\033[1;37;41m", "not_hate": "\033[1;30;42m"}
PLAIN = "\033[0m"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_model_options(parser)


def _marked(text: str, result: dict[str, Any]) -> str:
    in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    opening, closing = (COLOURS[result["label"]], PLAIN) if in_colour else ("[", "]")
    text = printable(text)
    for word in sorted(result["explanation"], key=lambda word: -word["start"]):
        start, end = word["start"], word["end"]
        text = f"{text[:start]}{opening}{text[start:end]}{closing}{text[end:]}"
    return text


def run(options: Namespace) -> None:
    from ..text.profiles import check_text

    text = check_text(options.text)
    (result,) = load_pipeline(options)(text, details=True, explain=True)
    if options.json:
        print(json.dumps(result, indent=2))
        return
    print(_marked(text, result))
    review = "; a person should look at it" if result["review"] else ""
    print(f"{result['label']}, probability of hate {result['hate_probability']:.2f}{review}")
    print(
        "Words: "
        + (", ".join(f"{printable(word['word'])} ({word['weight']:.1f})" for word in result["explanation"]) or "none")
    )
    votes = [f"{name} {count['hate']}/{count['asked']}" for name, count in result["votes"].items() if count["asked"]]
    print(f"Votes for hate: {', '.join(votes)}" if votes else "No member voted: the student was sure.")
