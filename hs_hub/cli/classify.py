"""Say whether each text is hate speech."""

import json
from argparse import ArgumentParser, Namespace

from .options import add_model_options, load_pipeline, printable


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("texts", nargs="+", metavar="TEXT")
    parser.add_argument("--json", action="store_true", help="print a JSON list, with probabilities and votes")
    add_model_options(parser)


def run(options: Namespace) -> None:
    from ..text.profiles import check_text

    texts = [check_text(text) for text in options.texts]
    results = load_pipeline(options)(texts, details=options.json)
    if options.json:
        print(json.dumps([{"text": text} | result for text, result in zip(texts, results, strict=True)], indent=2))
        return
    for text, result in zip(texts, results, strict=True):
        print(f"{result['label']:<8}  {result['score']:.2f}  {printable(text)}")
