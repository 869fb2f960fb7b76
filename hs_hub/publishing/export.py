"""A member's fine-tuned encoder as a stock model, for other tasks."""

from pathlib import Path

from transformers import PreTrainedTokenizerFast

from ..encoders import quietly
from ..errors import InputError
from ..member_files import MemberFiles
from ..modeling_ensemble import find_member, read_manifest
from ..storage import MEMBER_FILES, find_folder, new_folder
from ..tokenization_member import tokenizer_arguments


def locate_member(member: str, model: str) -> MemberFiles:
    """`member` is a folder, a Hub id, or the name of a member of `model`."""
    if Path(member).is_dir() or "/" in member:
        if (config := read_manifest(member, {})[1]) is not None:
            example = f"hs-hub export {config.entries[0]['name']} --model {member}"
            raise InputError(f"{member} is a whole ensemble. Name one of its members, as in: {example}")
        return MemberFiles(member, find_folder("the member", member, MEMBER_FILES, {}))
    folder, config = read_manifest(model, {})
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
