"""Write a member's fine-tuned encoder as a stock Transformers model, or the member as ONNX."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("member", metavar="MEMBER", help="a folder, a Hub id, or the name of a member of --model")
    parser.add_argument("--output", "-o", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--model", default="bundled", help="a folder or a Hub id (default: bundled)")
    parser.add_argument("--onnx", action="store_true", help="write the whole member, head included, for ONNX Runtime")


def run(options: Namespace) -> None:
    from ..hub.export import export_encoder, export_onnx, locate_member

    files = locate_member(options.member, options.model)
    (export_onnx if options.onnx else export_encoder)(files, options.output)
    print(f'Wrote {options.output}. It was trained on hs_hub.prepare_text(text, "{files.config.text_profile}").')
