"""The ensemble as a model: it asks the student if there is one to ask, and then the drawn members."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import SequenceClassifierOutput

from ..choices import MODES
from ..errors import HsHubError, InputError
from ..members.encoders import fastest_dtype, loading_options
from ..members.files import MemberFiles
from ..members.outputs import HATE, OUTPUTS
from ..members.quantisation import has_int8
from ..members.remote_code import member_code, write_files
from ..members.storage import CONFIG, CORRECTION, MEMBERS, SEEN, SHARED, STUDENT, first_line, inside, new_folder
from ..text.splitting import groups
from .configuration import EnsembleConfig
from .correction import correction_features, load_correction, shifts
from .files import ensemble_code, find_ensemble, resolve_model
from .loaded_members import Block, EncodedTexts, LoadedMembers
from .output import EnsembleOutput
from .student import Student, StudentOutput
from .tokenization import texts_of
from .vote import Vote

FLOATS = (torch.float32, torch.bfloat16, torch.float16)
IN_MEMORY = ("loaded", "student", "correction")
# A block's hidden states stay in memory while members take turns over it.
BLOCK_TEXTS = 1024
BLOCK_CHARACTERS = 120_000
# Large blocks pay only on an accelerator, or where members are loaded anew for each.
SMALL_BLOCK_CHARACTERS = 40_000


def blocks(texts: Iterable[str], size: int = BLOCK_TEXTS, characters: int = BLOCK_CHARACTERS) -> Iterator[list[str]]:
    """Group texts, reading no further ahead than one block."""
    return groups(texts, size, len, characters)


class Ensemble(PreTrainedModel):
    """A bagged ensemble of members, with its vote and calibration.

    Members are loaded when they are first needed, and again after `to`, so a copy or a pickle holds no weights.

    Attributes:
        members: Their checked files, in the order of the manifest.
        mode: `full`, `fast` or `reference`, which are settings of the one path through `predict`.
        memory_limit: The bytes that members may keep in memory; by default half of what is free.
    """

    config: EnsembleConfig
    config_class = EnsembleConfig

    def __init__(self, config: EnsembleConfig, members: list[MemberFiles], folder: Path | None = None) -> None:
        super().__init__(config)
        self.members = members
        self.folder = folder
        self.mode = "full"
        self.memory_limit: int | None = None
        self._chosen_dtype: torch.dtype | None = None
        self.anchor = nn.Parameter(torch.zeros(()), requires_grad=False)  # a model's device is its first parameter's
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *_: Any, **options: Any) -> Any:
        """Load an ensemble, or a single member as an ensemble of one, from a folder or the Hub."""
        source = resolve_model(pretrained_model_name_or_path)
        device, dtype = loading_options(options)
        try:
            ensemble = cls(*find_ensemble(source, options))
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            # On these, `pipeline()` would go on to try whatever stock class the config names.
            raise HsHubError(f"Can't load {source} ({first_line(error)}). Check its files.") from error
        ensemble._chosen_dtype = dtype
        return ensemble.to(device).eval()

    def with_settings(
        self, mode: str | None = None, dtype: torch.dtype | None = None, memory_limit: int | None = None
    ) -> Self:
        """The same ensemble in another mode, precision or amount of memory; what is not given stays."""
        if mode not in (None, *MODES):
            raise InputError(f"There is no mode {mode!r}. Choose one of: {', '.join(MODES)}.")
        other = type(self)(self.config, self.members, self.folder).to(self.device).eval()
        other.mode, other._chosen_dtype = mode or self.mode, dtype or self._chosen_dtype
        other.memory_limit = self.memory_limit if memory_limit is None else memory_limit
        alike = (other.dtype, other.memory_limit) == (self.dtype, self.memory_limit)
        if "loaded" in vars(self) and alike and other.mode != "reference":
            other.loaded = self.loaded
        return other

    @property
    def dtype(self) -> torch.dtype:
        """The precision of the members' matrix products: the one asked for, or else the mode's."""
        if self._chosen_dtype:
            return self._chosen_dtype
        if self.mode == "reference":
            return torch.float32
        student, exact = self.config.student or {}, fastest_dtype(self.device)
        # Int8 changes about one label in a hundred, so `full` takes it only for want of bfloat16, and if allowed.
        wanted = self.mode == "fast" or (student.get("full_in_int8") and exact == torch.float32)
        return torch.int8 if wanted and student.get("bears_int8") and has_int8(self.device) else exact

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `to`, `cuda` and `half` come down to."""
        before = self.device, self.dtype
        casts = {fn(torch.zeros((), dtype=dtype)).dtype for dtype in FLOATS[::2]}
        if len(casts) == 1:  # a move alone would have left two
            self._chosen_dtype = casts.pop()
        super()._apply(fn, recurse)
        if (self.device, self.dtype) != before:
            for name in IN_MEMORY:
                vars(self).pop(name, None)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in IN_MEMORY}

    @cached_property
    def loaded(self) -> LoadedMembers:
        """The members in memory."""
        if self.mode == "reference" and self.dtype != torch.float32:
            raise InputError(
                f"Mode 'reference' runs in float32, not {self.dtype}. Leave out dtype, or use mode 'full'."
            )
        if self.dtype not in FLOATS and not (self.dtype == torch.int8 and has_int8(self.device)):
            raise InputError(f"Members can't run in {self.dtype} here. Choose one of: {', '.join(map(str, FLOATS))}.")
        return LoadedMembers(self.members, self.device, self.dtype, self.memory_limit)

    @cached_property
    def student(self) -> tuple[Student, MemberFiles] | None:
        """In mode `fast`, the student and its host, the member whose tokens it reads."""
        entry, file = self.config.taught_student, self.weight_files.get(STUDENT)
        if not (self.mode == "fast" and entry and file):
            return None
        host = next(member for member in self.members if member.name == entry["host"])
        return Student.load(file, entry, host, self.loaded.device, self.loaded.dtype), host

    @property
    def correction_host(self) -> MemberFiles | None:
        return next((one for one in self.members if one.name == (self.config.correction or {}).get("host")), None)

    @cached_property
    def correction(self) -> np.ndarray | None:
        """The weights that `adapt` added."""
        file = self.weight_files.get(CORRECTION)
        return load_correction(file, self.correction_host) if file else None

    def load(self) -> Self:
        """Put all weights in memory now, and not at the first text."""
        _ = self.loaded, self.student, self.correction
        return self

    def ask_members(
        self, block: Block, rows: np.ndarray, vote: Vote, columns: np.ndarray, stop_early: bool
    ) -> np.ndarray:
        """Texts × members × OUTPUTS, for `rows` of the block and the members in `columns`."""
        draws = vote.draw(self.config.sizes)
        logits = np.full((len(block.texts), len(self.members), len(OUTPUTS)), np.nan, dtype=np.float32)
        shift = np.zeros(len(block.texts))
        if self.correction is not None and len(rows):
            shift = shifts(correction_features(block, self.correction_host), self.correction)
        for column in columns:
            if not len(rows):
                break
            member = self.members[column]
            logits[rows, column] = block.ask(member, rows)
            logits[rows, column, HATE] += shift[rows]
            if not np.isfinite(logits[rows, column, 0]).all():
                raise HsHubError(f"Member {member.name} gave no number in {self.dtype}. Try mode='reference'.")
            if stop_early:
                rows = rows[~vote.settled(logits[rows, :, 0], draws, self.config.threshold)]
        return logits

    def ask_everyone(self, block: Block, vote: Vote) -> EnsembleOutput:
        """Every member's answer for all of a block, drawn or not."""
        logits = self.ask_members(block, np.arange(len(block.texts)), vote, np.arange(len(self.members)), False)
        absent = StudentOutput.none(len(block.texts))
        return EnsembleOutput(logits, absent.guesses, absent.member_weight, self.config, vote)

    def _readers(self, vote: Vote) -> list[MemberFiles]:
        """The members that must see the texts."""
        drawn = [self.members[column] for column in np.unique(vote.draw(self.config.sizes))]
        return [*drawn, *filter(None, [self.correction_host])]

    def blocks(self, texts: Iterable[str], size: int = BLOCK_TEXTS) -> Iterator[list[str]]:
        """Group texts into the blocks that suit this device and memory."""
        small = self.device.type == "cpu" and self.loaded.holds_all
        return blocks(texts, size, SMALL_BLOCK_CHARACTERS if small else BLOCK_CHARACTERS)

    def encode(self, texts: Sequence[str], vote: Vote, *, everyone: bool = False) -> EncodedTexts:
        """Tokenize a block of texts for the members that `vote` draws."""
        return self.loaded.encode(texts, self.members if everyone else self._readers(vote))

    def classify(self, encoded: EncodedTexts, vote: Vote, *, everyone: bool = False) -> EnsembleOutput:
        """Classify a block that `encode` gave for the same `vote`."""
        if everyone:
            return self.ask_everyone(Block(self.loaded, encoded, self.members), vote)
        members, columns = self._readers(vote), np.unique(vote.draw(self.config.sizes))
        if vote == self.config.vote and self.student:
            student, host = self.student
            block = Block(self.loaded, encoded, members, host, student.host_layers)
            answer = student.answer(student.stops(block, host), self.config.threshold, host.config.harmless_logit)
            block.presumed[host.reader_key] = answer.sure_windows
        else:
            block, answer = Block(self.loaded, encoded, members), StudentOutput.none(len(encoded.texts))
        stop_early = self.mode == "fast" and vote.method != "soft"
        logits = self.ask_members(block, np.flatnonzero(answer.member_weight), vote, columns, stop_early)
        return EnsembleOutput(logits, answer.guesses, answer.member_weight, self.config, vote)

    def predict(self, texts: Iterable[str], vote: Vote | None = None, *, everyone: bool = False) -> EnsembleOutput:
        """Classify raw texts. A member runs at most once for each; with `everyone`, also those that no run draws."""
        vote = vote or self.config.vote

        def answer(block: list[str]) -> EnsembleOutput:
            return self.classify(self.encode(block, vote, everyone=everyone), vote, everyone=everyone)

        return EnsembleOutput.concatenate(list(map(answer, self.blocks(texts))) or [answer([])])

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, labels: Tensor | None = None, **_: Any
    ) -> SequenceClassifierOutput:
        """Classify a batch from the ensemble's tokenizer. The softmax of `logits` is the pipeline's `score`."""
        hate = self.predict(texts_of(input_ids)).label_logits
        logits: Any = torch.tensor(
            np.stack([np.zeros_like(hate), hate], axis=1), dtype=torch.float32, device=self.device
        )
        loss: Any = None if labels is None else nn.functional.cross_entropy(logits, labels)
        return SequenceClassifierOutput(loss, logits)

    @property
    def seen_file(self) -> Path | None:
        """The hashes of the training texts, where they came with the ensemble."""
        return inside(self.folder, SEEN) if self.folder and (self.folder / SEEN).is_file() else None

    @property
    def weight_files(self) -> dict[str, Path]:
        """Those of the student and the correction, by name."""
        return {name: inside(self.folder, name) for name in self.config.weight_files} if self.folder else {}

    def save_pretrained(self, save_directory: str | os.PathLike[str], *_: Any, code: bool = True, **__: Any) -> None:
        """Write the ensemble and its members into a new or empty folder.

        With `code`, each member's folder stands alone, even for users without the package. Without it, there are no
        Python files, and an adapter that members share is stored once.
        """
        adapters = {member.listed[SHARED]: member.path(SHARED) for member in self.members if SHARED in member.listed}
        common = next(iter(adapters.values())) if len(adapters) == 1 and not code else None
        with new_folder(Path(save_directory)) as folder:
            for member in self.members:
                member.copy_to(folder / MEMBERS / member.name, with_shared=not common)
                write_files(member_code() if code and not member.is_ngram else {}, folder / MEMBERS / member.name)
            write_files(ensemble_code() if code else {}, folder)
            for file in filter(None, (self.seen_file, *self.weight_files.values(), common)):
                shutil.copyfile(file, folder / file.name)
            (folder / CONFIG).write_bytes(self.config.manifest())

    def push_to_hub(self, *_: Any, **__: Any) -> Any:
        """The package's own subclass publishes. A copy of this file on the Hub travels without that code."""
        raise HsHubError("Publishing needs the hs_hub package. Install it, import it, and load the model again.")
