"""A saved member: its folder, and the parts that are read from it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from ..errors import HsHubError
from ..text.windows import WindowReader, load_tokenizer
from .configuration import MEMBER_CONFIGS, MemberConfig
from .encoders import load_encoder, with_adapters
from .outputs import output_columns
from .pretrained import pinned_file, read_encoder, verify_download
from .storage import (
    ADAPTERS,
    BASE,
    COMMIT,
    CONFIG,
    MEMBER_FILES,
    NGRAM_TYPE,
    SHARED,
    TOKENIZER,
    WEIGHTS,
    check_format,
    checksum,
    checksums,
    first_line,
    member_file,
    own_settings,
    read_json,
)

REMEDY = "Restore it from a copy, download it again, or rerun the command that trained it."


def under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """The weights of one sub-module."""
    return {key.removeprefix(prefix): tensor for key, tensor in weights.items() if key.startswith(prefix)}


class MemberFiles:
    """Reads a member's folder. With `listed`, from an ensemble's manifest, it reads only those files."""

    def __init__(self, name: str, folder: Path, listed: dict[str, str] | None = None, **hub_options: Any) -> None:
        self.name = name
        self.folder = folder
        self.hub_options = hub_options
        self._listed = listed

    @cached_property
    def listed(self) -> dict[str, str]:
        """The checksum of each file."""
        return checksums(self.folder) if self._listed is None else self._listed

    def path(self, name: str) -> Path:
        allowed = MEMBER_FILES if self._listed is None else self._listed
        if name not in allowed or not (file := member_file(self.folder, name)).is_file():
            raise HsHubError(f"Member {self.name} is missing {self.folder / name}. {REMEDY}")
        return file

    def verify(self) -> None:
        for name, expected in self.listed.items():
            if checksum(self.path(name)) != expected:
                raise HsHubError(f"Member {self.name} is damaged: {self.path(name)} fails its checksum. {REMEDY}")

    def copy_to(self, folder: Path, *, with_shared: bool = True) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.listed:
            if with_shared or name != SHARED:
                shutil.copyfile(self.path(name), folder / name)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the member when its files don't fit together."""
        try:
            yield
        except (SafetensorError, AttributeError, KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise HsHubError(f"Member {self.name} can't be loaded ({first_line(error)}). {REMEDY}") from error

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings = read_json(self.path(CONFIG))
        if not str(settings.get("model_type")).startswith("haspeede-"):
            raise HsHubError(f"{self.folder} is not an hs_hub ensemble or member. Name one made by `hs-hub train`.")
        check_format(settings.get("format_version"))
        return settings

    @cached_property
    def config(self) -> MemberConfig:
        if self.is_ngram:
            raise HsHubError(f"Member {self.name} is an n-gram model, with no encoder. Load it through the pipeline.")
        with self.reading():
            config_class = MEMBER_CONFIGS[self.settings["model_type"]]
            return config_class(**own_settings(config_class, self.settings))

    @property
    def is_ngram(self) -> bool:
        return bool(self.settings["model_type"] == NGRAM_TYPE)

    @property
    def outputs(self) -> list[int]:
        """The places in `OUTPUTS` of what it answers."""
        return output_columns(bool(self.settings.get("stereotype"))) if self.is_ngram else self.config.outputs

    @property
    def has_adapters(self) -> bool:
        return self.settings.get("first_adapted_layer") is not None

    def _base_file(self, on_hub: str, own: str) -> Path:
        repo, revision = str(self.config.base_model), self.config.base_revision
        if revision is None:
            return self.path(own)
        if not COMMIT.fullmatch(revision):
            raise HsHubError(f"Member {self.name} does not pin its encoder to a commit. {REMEDY}")
        return pinned_file(repo, revision, on_hub, self.hub_options)

    def _base_identity(self, own: str) -> tuple[object, ...]:
        return self.config.base_model, self.config.base_revision, self.listed.get(own)

    @cached_property
    def tokenizer_path(self) -> Path:
        return self._base_file(TOKENIZER, TOKENIZER)

    @cached_property
    def reader_key(self) -> tuple[object, ...]:
        """Equal for members that see the same tokens."""
        return *self._base_identity(TOKENIZER), self.config.text_profile, self.config.max_tokens

    def reader(self) -> WindowReader:
        config = self.config
        reader = WindowReader(
            load_tokenizer(self.tokenizer_path, config.text_profile), config.text_profile, config.max_tokens
        )
        reader.check_probes(config.probes, self.name)
        return reader

    @cached_property
    def trunk_key(self) -> tuple[object, ...]:
        """Equal for adapter members whose own adapters sit on the same weights."""
        return *self._base_identity(BASE), self.listed.get(SHARED)

    def trunk(self) -> Any:
        """The encoder under an adapter member's own adapters."""
        with self.reading():
            file = self._base_file(WEIGHTS, BASE)
            if self.config.base_revision:
                verify_download(file, self.config.base_checksum)
            encoder = read_encoder(file, self.config.encoder_settings)
            if self.config.shared_adapter:
                encoder = with_adapters(encoder, under("encoder.", load_file(self.path(SHARED))))
            return encoder

    def encoder_and_head(self, trunk: Any = None) -> tuple[Any, dict[str, Tensor]]:
        """The fine-tuned encoder, and the weights above it."""
        with self.reading():
            weights = load_file(self.path(ADAPTERS if self.has_adapters else WEIGHTS))
            if self.has_adapters:
                encoder = with_adapters(self.trunk() if trunk is None else trunk, under("encoder.", weights))
            else:
                encoder = load_encoder(self.config.encoder_settings, state_dict=under("encoder.", weights))
            return encoder, {key: tensor for key, tensor in weights.items() if not key.startswith("encoder.")}
