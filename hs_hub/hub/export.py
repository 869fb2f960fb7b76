"""A member for use elsewhere: its encoder as a stock model, or all of it as ONNX."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerFast

from ..ensemble.files import find_member, read_manifest, resolve_model
from ..errors import HsHubError, InputError
from ..members.encoders import quietly
from ..members.files import MemberFiles
from ..members.modeling import Member
from ..members.storage import MEMBER_FILES, find_folder, new_folder
from ..members.tokenization import tokenizer_arguments


def locate_member(member: str, model: str) -> MemberFiles:
    """`member` is a folder, a Hub id, or the name of a member of `model`."""
    if Path(member).is_dir() or "/" in member:
        if (config := read_manifest(member, {})[1]) is not None:
            example = f"hs-hub export {config.entries[0]['name']} --model {member}"
            raise InputError(f"{member} is a whole ensemble. Name one of its members, as in: {example}")
        return MemberFiles(member, find_folder("the member", member, MEMBER_FILES, {}))
    folder, config = read_manifest(model := resolve_model(model), {})
    entries = {entry["name"]: entry for entry in (config.entries if config else [])}
    if member not in entries:
        raise InputError(
            f"The model has no member {member!r}. Give a folder, a Hub id or one of: {', '.join(entries)}."
        )
    return find_member(entries[member], model, folder, {})


def export_encoder(files: MemberFiles, target: Path) -> None:
    """Write the encoder, adapters merged, and its tokenizer. Nothing of our task goes with them."""
    licence = files.config.about.get("licence")
    with new_folder(target) as folder, quietly():
        files.encoder_and_head()[0].save_pretrained(folder)
        PreTrainedTokenizerFast(**tokenizer_arguments(files)).save_pretrained(folder)
        (folder / "README.md").write_text(
            f"---\nlanguage: it\nlicense: {licence or 'unknown'}\n---\n\nAn encoder fine-tuned on Italian hate speech, "
            f'on texts prepared with `hs_hub.prepare_text(text, "{files.config.text_profile}")`.\n',
            encoding="utf-8",
        )


class _Logits(torch.nn.Module):
    def __init__(self, member: Member) -> None:
        super().__init__()
        self.member = member

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
        return dict(self.member(input_ids, attention_mask))


def export_onnx(files: MemberFiles, target: Path) -> None:
    """Write the whole member as `model.onnx`, for any batch size and length, beside its tokenizer."""
    if find_spec("onnxscript") is None:
        raise HsHubError('--onnx needs ONNX. In the project\'s folder, run: pip install ".[onnx]"')
    model, ids = _Logits(Member.from_files(files)).eval(), torch.full((2, 8), 5)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids).tril(5)}
    shapes = {name: {0: "texts", 1: "tokens"} for name in inputs}
    with new_folder(target) as folder, torch.no_grad():
        outputs = list(model(**inputs))
        torch.onnx.export(
            model, (), folder / "model.onnx", kwargs=inputs, output_names=outputs, dynamic_shapes=shapes, verbose=False
        )
        PreTrainedTokenizerFast(**tokenizer_arguments(files) | {"model_input_names": list(inputs)}).save_pretrained(
            folder
        )
