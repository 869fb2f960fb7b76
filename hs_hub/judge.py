"""From texts to verdicts: ask the student if there is one to ask, and then the drawn members."""

import copy
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from .encoders import fastest_dtype
from .errors import HsHubError, InputError
from .member_files import MemberFiles
from .modeling_ensemble import Ensemble
from .outputs import OUTPUTS
from .pool import Block, Pool
from .quantisation import has_int8
from .splitting import groups
from .student import Answer, Student
from .verdicts import Verdicts
from .vote import Calibration, Vote

MODES = ("full", "fast", "reference")
# A block's hidden states stay in memory while members take turns over it.
BLOCK_TEXTS = 1024
BLOCK_CHARACTERS = 120_000
# Large blocks pay only on an accelerator, or where members are loaded anew for each.
SMALL_BLOCK_CHARACTERS = 40_000


def blocks(texts: Iterable[str], size: int = BLOCK_TEXTS, characters: int = BLOCK_CHARACTERS) -> Iterator[list[str]]:
    """Group texts, reading no further ahead than one block."""
    return groups(texts, size, len, characters)


class Judge:
    """An ensemble in memory. The three modes are settings of this one path."""

    def __init__(
        self,
        ensemble: Ensemble,
        mode: str = "full",
        device: torch.device | None = None,
        dtype: torch.dtype | None = None,
        memory_limit: int | None = None,
    ) -> None:
        if mode not in MODES:
            raise InputError(f"There is no mode {mode!r}. Choose one of: {', '.join(MODES)}.")
        if mode == "reference" and dtype not in (None, torch.float32):
            raise InputError(f"Mode 'reference' runs in float32, not {dtype}. Leave out dtype, or use mode 'full'.")
        device = device or torch.device("cpu")
        precisions = [torch.float32, torch.bfloat16, torch.float16, *[torch.int8] * has_int8(device)]
        if dtype not in (None, *precisions):
            raise InputError(f"Members can't run in {dtype} here. Choose one of: {', '.join(map(str, precisions))}.")
        self.ensemble = ensemble
        self.config = ensemble.config
        self.members = ensemble.members
        self.mode = mode
        self.dtype = dtype or self._own_dtype(device)
        self.pool = Pool(self.members, device, self.dtype, memory_limit)
        self._student = self._load_student() if mode == "fast" else None

    def _own_dtype(self, device: torch.device) -> torch.dtype:
        # Int8 changes about one label in a hundred, which only `fast` can afford.
        if self.mode == "fast" and (self.config.student or {}).get("bears_int8") and has_int8(device):
            return torch.int8
        return torch.float32 if self.mode == "reference" else fastest_dtype(device)

    def in_fast_mode(self) -> "Judge":
        """The same members in memory, asked as `fast` asks them."""
        judge = copy.copy(self)
        judge.mode, judge._student = "fast", self._load_student()
        return judge

    def _load_student(self) -> tuple[Student, MemberFiles] | None:
        """The student, and the member whose layers it reads."""
        entry, file = self.config.taught_student, self.ensemble.student_file
        if not (entry and file):
            return None
        host = next(member for member in self.members if member.name == entry["host"])
        return Student.load(file, host.config.encoder_settings).to(self.pool.device), host

    def ask_members(
        self, block: Block, rows: np.ndarray, vote: Vote, columns: np.ndarray, stop_early: bool
    ) -> np.ndarray:
        """Texts × members × OUTPUTS, for `rows` of the block and the members in `columns`."""
        draws = vote.draw(self.config.sizes)
        logits = np.full((len(block.texts), len(self.members), len(OUTPUTS)), np.nan, dtype=np.float32)
        for column in columns:
            if not len(rows):
                break
            member = self.members[column]
            logits[rows, column] = block.ask(member, rows)
            if not np.isfinite(logits[rows, column, 0]).all():
                raise HsHubError(f"Member {member.name} gave no number in {self.dtype}. Try mode='reference'.")
            if stop_early:
                rows = rows[~vote.settled(logits[rows, :, 0], draws, self._threshold)]
        return logits

    @property
    def _threshold(self) -> float:
        return Calibration(**self.config.hate).threshold

    def _answers(self, texts: Sequence[str], vote: Vote, everyone: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = np.arange(len(self.members)) if everyone else np.unique(vote.draw(self.config.sizes))
        members, may_skip = [self.members[column] for column in columns], self.mode == "fast" and not everyone
        if may_skip and vote == self.config.vote and self._student:
            student, host = self._student
            block = Block(self.pool, texts, members, host, student.layers)
            answer = student.answer(block.stops, self._threshold, host.config.harmless_logit)
            block.presumed[host.reader_key] = answer.sure_windows
        else:
            block, answer = Block(self.pool, texts, members), Answer.none(len(texts))
        stop_early = may_skip and vote.method != "soft"
        logits = self.ask_members(block, np.flatnonzero(answer.members_say), vote, columns, stop_early)
        return logits, answer.guesses, answer.members_say

    def __call__(self, texts: Iterable[str], vote: Vote | None = None, *, everyone: bool = False) -> Verdicts:
        """Judge texts; each member runs at most once for each. With `everyone`, also members that no run draws."""
        vote = vote or self.config.vote
        small = self.pool.device.type == "cpu" and self.pool.holds_all
        some = blocks(texts, characters=SMALL_BLOCK_CHARACTERS if small else BLOCK_CHARACTERS)
        answers = [self._answers(block, vote, everyone) for block in some] or [self._answers([], vote, everyone)]
        logits, guesses, members_say = map(np.concatenate, zip(*answers, strict=True))
        return Verdicts(logits, guesses, members_say, self.config, vote)
