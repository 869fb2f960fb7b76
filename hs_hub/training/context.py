"""What the members of a run have in common, prepared once: encoders, tokens and frozen layers."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from safetensors.torch import load_file, save
from transformers import set_seed

from ..errors import InputError
from ..members.configuration import MemberConfig, MlpMemberConfig, SingleMemberConfig
from ..members.encoders import place, shallow_copy, with_adapters
from ..members.files import under
from ..members.hidden_states import Embedded, Frozen, LayerInputs, States
from ..members.packed import depth_of
from ..members.storage import SHARED, write_whole
from ..progress import progress
from ..text.windows import WindowReader, Windows, load_tokenizer
from .base_encoder import BaseEncoder
from .examples import Examples
from .processes import training_dtype
from .recipe import Distilling, Recipe, TransformerFamily
from .run_folder import RunFolder

Reading = tuple[str, str | None, str, int]


def reading_of(family: TransformerFamily) -> Reading:
    """Equal for families that see the same tokens."""
    return family.encoder, family.revision, family.text_profile, family.max_tokens


class TrainingContext:
    """A run's recipe, rows, folder and device, with caches of what several of its members need."""

    def __init__(
        self, recipe: Recipe, examples: Examples, run: RunFolder, device: torch.device, callbacks: Sequence[Any] = ()
    ) -> None:
        self.callbacks = callbacks
        self.recipe = recipe
        self.examples = examples
        self.run = run
        self.device = device
        self.dtype = training_dtype(device, recipe.trainer)
        self._base = cache(BaseEncoder.find)
        self._pretrained = cache(self._load)
        self._reader = cache(self._make_reader)
        self._windows = cache(self._read)
        self._datasets: dict[Reading, Dataset] = {}
        self._frozen: dict[Reading, LayerInputs] = {}
        self._trunk: Any = None

    @property
    def shared_file(self) -> Path:
        return self.run.training / SHARED

    def base(self, family: TransformerFamily | Distilling) -> BaseEncoder:
        return self._base(family.encoder, family.revision)

    def _load(self, encoder: str, revision: str | None) -> Any:
        set_seed(self.recipe.seed)  # a checkpoint may lack the pooler
        return self._base(encoder, revision).load().requires_grad_(False)

    def pretrained(self, family: TransformerFamily | Distilling) -> Any:
        return self._pretrained(family.encoder, family.revision)

    def base_weights(self, family: TransformerFamily) -> Path:
        """One copy of an encoder that can't be pinned on the Hub, for its members to link to."""
        digest = hashlib.sha256(repr(self.base(family).identity()).encode()).hexdigest()[:12]
        path = self.run.training / f"base-{digest}.safetensors"
        if not path.is_file():
            write_whole(
                path, save({key: tensor.contiguous() for key, tensor in self.pretrained(family).state_dict().items()})
            )
        return path

    def trunk(self, family: TransformerFamily) -> Any:
        """The encoder that a member starts from."""
        if self.recipe.shared is None:
            return self.pretrained(family)
        if self._trunk is None:
            self._trunk = with_adapters(self.pretrained(family), under("encoder.", load_file(self.shared_file)))
        return self._trunk

    def _make_reader(self, reading: Reading) -> WindowReader:
        encoder, revision, profile, max_tokens = reading
        settings = self._base(encoder, revision).settings
        # RoBERTa's positions start after the padding token's number.
        limit = settings["max_position_embeddings"] - (0 if settings["model_type"] == "bert" else 2)
        tokenizer = load_tokenizer(self._base(encoder, revision).tokenizer_path, profile)
        if tokenizer.get_vocab_size() > settings["vocab_size"]:
            raise InputError(f"The tokenizer of {encoder} has more entries than its weights. Save a matching pair.")
        return WindowReader(tokenizer, profile, min(max_tokens, limit))

    def _read(self, reading: Reading) -> Windows:
        return self._reader(reading).read(self.examples.texts, for_training=True)

    def windows(self, family: TransformerFamily) -> Windows:
        return self._windows(reading_of(family))

    def window_of(self, family: TransformerFamily, rows: np.ndarray) -> np.ndarray:
        """Each row's opening, which is what training reads of it."""
        of_text = self.windows(family).of_text
        return np.array([of_text[row][0] for row in rows], dtype=np.int64)

    def dataset(self, family: TransformerFamily) -> Dataset:
        """All rows, each with the window that `family` trains on and its length."""
        if (reading := reading_of(family)) not in self._datasets:
            windows = self.window_of(family, np.arange(len(self.examples.texts)))
            lengths = [len(self.windows(family).ids[window]) for window in windows]
            rows = self.examples.dataset.select_columns(["labels", "loss_weights"])
            self._datasets[reading] = rows.add_column("window", windows).add_column("length", lengths)
        return self._datasets[reading]

    def first_layer(self, family: TransformerFamily, adapted_layers: int | None) -> int:
        """The lowest layer that training changes."""
        depth = depth_of(self.base(family).settings)
        return 0 if adapted_layers is None else max(0, depth - adapted_layers)

    def member_config(self, family: TransformerFamily, **changes: Any) -> MemberConfig:
        base, reader = self.base(family), self._reader(reading_of(family))
        adapted = family.adapted_layers is not None
        settings: dict[str, Any] = {
            "encoder_settings": base.settings,
            "base_model": base.hub_id,
            "base_revision": base.pinned_revision if adapted else None,
            "base_checksum": base.pinned_checksum if adapted else None,
            "first_adapted_layer": self.first_layer(family, family.adapted_layers) if adapted else None,
            "shared_adapter": self.recipe.shared is not None,
            "pooling": family.pooling,
            **self.examples.outputs_of(family),
            "text_profile": family.text_profile,
            "max_tokens": reader.max_tokens,
            "probes": reader.probe(),
        } | changes
        return (
            MlpMemberConfig(mlp_size=family.mlp_size, **settings)
            if family.head == "mlp"
            else SingleMemberConfig(**settings)
        )

    def _on_disk(self, tokens: int, width: int) -> torch.Tensor:
        """Hidden states grow with the corpus, so they live in a file that the system removes, even after a kill."""
        with TemporaryFile(dir=self.run.scratch) as file:
            return torch.from_numpy(np.memmap(file, np.float16, "w+", shape=(tokens, width)))

    def layer_inputs(self, encoder: Any, family: TransformerFamily, dtype: torch.dtype | None = None) -> LayerInputs:
        """Of a frozen copy of `encoder`, for the windows that `family` reads."""
        frozen = shallow_copy(encoder).eval()
        place(frozen, self.device, dtype or self.dtype)
        return LayerInputs(Embedded(frozen, self.windows(family), self.device), allocate=self._on_disk)

    def frozen(self, family: TransformerFamily) -> States:
        """The input of an adapter family's first layer. Every process computes it alike, whichever members it has."""
        reading, wanted = reading_of(family), self.first_layer(family, family.adapted_layers)
        if reading not in self._frozen:
            self._frozen[reading] = self.layer_inputs(self.trunk(family), family)
        families = self.recipe.families.values()
        kin = [other for other in families if reading_of(other) == reading and other.adapted_layers is not None]
        windows = self.window_of(family, np.unique(np.concatenate([self.examples.rows(other.data) for other in kin])))
        for layer in sorted({self.first_layer(other, other.adapted_layers) for other in kin}):
            if layer <= wanted:
                computed(self._frozen[reading].at(layer), windows)
        return self._frozen[reading].at(wanted)


def computed(states: States, windows: np.ndarray) -> States:
    """`states`, with `windows` computed now, in batches of like length."""
    if isinstance(states, Frozen):
        for batch in progress(states.missing(windows), f"Frozen layers {states.below.layer + 1}-{states.layer}"):
            states.compute(batch)
    return states
