"""The pretrained encoder that a family starts from: on the Hub, in a folder, or inside another member."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from ..ensemble.files import BUNDLED
from ..errors import HsHubError
from ..members.encoders import encoder_config, encoder_settings, load_encoder, quietly
from ..members.files import MemberFiles
from ..members.storage import (
    CONFIG,
    MEMBER_FILES,
    MEMBERS,
    NAME,
    TOKENIZER,
    WEIGHTS,
    checksum,
    find_folder,
    first_line,
    read_json,
)
from ..members.tokenization import special_tokens

DESCRIPTION_FILES = (CONFIG, "tokenizer*", "vocab.txt", "*.model", "special_tokens_map.json", "added_tokens.json")
SMALLEST_VOCABULARY = 10
CAMEMBERT_TOKENS = {
    **{"bos_token": "<s>", "cls_token": "<s>", "eos_token": "</s>", "sep_token": "</s>"},
    **{"unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"},
}


@dataclass
class BaseEncoder:
    """Its description is fetched first and its weights later, so that the plan can be shown early."""

    source: str
    folder: Path

    @classmethod
    def find(cls, source: str, revision: str | None) -> BaseEncoder:
        if NAME.fullmatch(source) and (BUNDLED / MEMBERS / source).is_dir() and not Path(source).is_dir():
            source = str(BUNDLED / MEMBERS / source)
        try:
            folder = find_folder("the encoder", source, DESCRIPTION_FILES, {"revision": revision})
        except HsHubError as error:
            raise HsHubError(f"{error} Or choose another with --encoder, or try --recipe quick.") from error
        if not (folder / CONFIG).is_file():
            raise HsHubError(f"The encoder {source} has no {CONFIG}. Name a folder saved by Transformers, or a Hub id.")
        return cls(source, folder)

    @property
    def commit(self) -> str | None:
        return None if Path(self.source).is_dir() else self.folder.name

    @cached_property
    def member(self) -> MemberFiles | None:
        if not str(read_json(self.folder / CONFIG).get("model_type")).startswith("haspeede-"):
            return None
        return MemberFiles(self.source, find_folder("the member", self.source, MEMBER_FILES, {"revision": self.commit}))

    @property
    def hub_id(self) -> str | None:
        """What to credit as the base model; a local path is nobody else's business."""
        return self.source if self.commit else self.member.config.base_model if self.member else None

    @cached_property
    def settings(self) -> dict[str, Any]:
        # AlBERTo's config is older than the `model_type` key.
        stored = (
            self.member.config.encoder_settings
            if self.member
            else {"model_type": "bert"} | read_json(self.folder / CONFIG)
        )
        return encoder_settings(stored)

    @cached_property
    def _stock_tokenizer(self) -> Any:
        try:
            with quietly():
                # CamembertTokenizer takes every vocabulary for a unigram one, and UmBERTo's is BPE.
                if self.settings["model_type"] == "camembert" and (self.folder / TOKENIZER).is_file():
                    tokenizer = PreTrainedTokenizerFast.from_pretrained(self.folder)
                    vocabulary = tokenizer.get_vocab()
                    unnamed = CAMEMBERT_TOKENS.keys() - tokenizer.special_tokens_map.keys()
                    tokenizer.add_special_tokens(
                        {
                            name: token
                            for name, token in CAMEMBERT_TOKENS.items()
                            if name in unnamed and token in vocabulary
                        }
                    )
                else:
                    config = encoder_config(self.settings)
                    tokenizer = AutoTokenizer.from_pretrained(self.folder, config=config, trust_remote_code=False)
        except (OSError, ValueError, ImportError) as error:
            raise HsHubError(f"Can't load the tokenizer of {self.source} ({first_line(error)}).") from error
        if len(tokenizer) < SMALLEST_VOCABULARY:  # without its files, Transformers makes an empty one
            raise HsHubError(f"The encoder {self.source} has no tokenizer. Save one in the same folder.")
        return tokenizer

    @cached_property
    def special_tokens(self) -> dict[str, Any]:
        return special_tokens(self.member) if self.member else dict(self._stock_tokenizer.special_tokens_map)

    @cached_property
    def tokenizer_path(self) -> Path:
        if self.member:
            return self.member.tokenizer_path
        if (self.folder / TOKENIZER).is_file():
            return self.folder / TOKENIZER
        self._scratch = TemporaryDirectory()
        path = Path(self._scratch.name, TOKENIZER)
        self._stock_tokenizer.backend_tokenizer.save(str(path))
        return path

    @property
    def own_profile(self) -> str | None:
        """The text profile that only this encoder can be read with, if it has one."""
        if self.member:
            return self.member.config.text_profile
        return "alberto-2" if {"##hashtag", "##url", "</"} <= self._stock_tokenizer.get_vocab().keys() else None

    @cached_property
    def pinned_revision(self) -> str | None:
        """The commit, if members can download all they need from it without unpickling."""
        if self.member or not self.commit or not (self.folder / TOKENIZER).is_file():
            return None
        try:
            hf_hub_download(self.source, WEIGHTS, revision=self.commit)
        except EntryNotFoundError:
            return None
        return self.commit

    @cached_property
    def pinned_checksum(self) -> str | None:
        if self.pinned_revision is None:
            return None
        return checksum(Path(hf_hub_download(self.source, WEIGHTS, revision=self.commit)))

    def identity(self) -> object:
        """Differs between encoders with different weights, wherever they lie."""
        files = sorted(file for file in self.folder.iterdir() if file.suffix in (".safetensors", ".bin", ".txt"))
        return [self.source, self.commit] if self.commit else [checksum(file) for file in files]

    def load(self) -> Any:
        if self.member:
            return self.member.encoder_and_head()[0]
        try:
            return load_encoder(self.settings, self.source, revision=self.commit)
        except (OSError, RuntimeError) as error:
            raise HsHubError(f"Can't load the weights of {self.source} ({first_line(error)}).") from error
