"""Write a member's fine-tuned encoder as a stock Transformers model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .. import BUNDLED


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("member", metavar="MEMBER", help="a folder, a Hub id, or the name of a member of --model")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--model", default=str(BUNDLED), help="a folder or a Hub id (default: the bundled ensemble)")


def run(options: Namespace) -> None:
    from ..publishing.export import export_encoder, locate_member

    files = locate_member(options.member, options.model)
    export_encoder(files, options.output)
    print(f'Wrote {options.output}. It was trained on hs_hub.prepare_text(text, "{files.config.text_profile}").')
