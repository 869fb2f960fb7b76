"""The tokenizer that `AutoTokenizer` gives for a member: its encoder's, behind the member's text profile."""

import os
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerFast

from ..text.profiles import prepare_text
from ..text.windows import load_tokenizer
from .files import MemberFiles
from .storage import CONFIG, TOKENIZER, TOKENIZER_CONFIG, find_folder, hub_options, json_bytes, read_json

SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")


def write_tokenizer_config(tokens: dict[str, Any], folder: Path) -> None:
    settings = {"tokenizer_class": MemberTokenizer.__name__, **tokens}
    settings["auto_map"] = {"AutoTokenizer": [None, f"tokenization_member.{MemberTokenizer.__name__}"]}
    (folder / TOKENIZER_CONFIG).write_bytes(json_bytes(settings))


def special_tokens(files: MemberFiles) -> dict[str, Any]:
    stored = read_json(files.path(TOKENIZER_CONFIG))
    return {name: stored[name] for name in SPECIAL_TOKENS if stored.get(name)}


def tokenizer_arguments(files: MemberFiles) -> dict[str, Any]:
    """What a stock fast tokenizer needs to split prepared text as the member does."""
    has_segments = files.config.encoder_settings.get("type_vocab_size", 0) > 1
    return special_tokens(files) | {
        "model_input_names": ["input_ids", *["token_type_ids"] * has_segments, "attention_mask"],
        "tokenizer_object": load_tokenizer(files.tokenizer_path, files.config.text_profile),
        "model_max_length": files.config.encoder_settings["max_position_embeddings"] - 2,
    }


class MemberTokenizer(PreTrainedTokenizerFast):
    """Takes raw text, so that stock pipelines show a member what it saw in training."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *_: Any, **options: Any) -> Any:
        source = pretrained_model_name_or_path
        folder = find_folder("the member", source, [CONFIG, TOKENIZER, TOKENIZER_CONFIG], options)
        files = MemberFiles(str(source), folder, **hub_options(options))
        return cls(**tokenizer_arguments(files), text_profile=files.config.text_profile, split_special_tokens=True)

    def _encode_plus(self, text: Any, *args: Any, **options: Any) -> Any:
        profile = self.init_kwargs["text_profile"]
        if isinstance(text, str):
            text = prepare_text(text, profile)
        elif not options.get("is_split_into_words"):
            text = [prepare_text(one, profile) if isinstance(one, str) else one for one in text]
        return super()._encode_plus(text, *args, **options)

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **options: Any) -> Any:
        saved = super().save_pretrained(save_directory, *args, **options)
        write_tokenizer_config(self.special_tokens_map, Path(save_directory))
        return saved
