"""From texts to verdicts: ask the drawn members, then hold the vote."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from .configuration_ensemble import EnsembleConfig
from .encoders import fastest_dtype
from .errors import HsHubError, InputError
from .modeling_ensemble import Ensemble
from .pool import Block, Pool
from .vote import Calibration, Vote

MODES = ("full", "fast", "reference")
# A block's hidden states stay in memory while members take turns over it.
BLOCK_TEXTS = 1024
BLOCK_CHARACTERS = 120_000
REVIEW_BELOW = 0.6


def blocks(texts: Iterable[str], size: int = BLOCK_TEXTS) -> Iterator[list[str]]:
    """Group texts, reading no further ahead than one block."""
    block: list[str] = []
    characters = 0
    for text in texts:
        block.append(text)
        characters += len(text)
        if len(block) >= size or characters >= BLOCK_CHARACTERS:
            yield block
            block, characters = [], 0
    if block:
        yield block


@dataclass(frozen=True)
class Verdicts:
    """The members' logits for some texts, and all that follows from them."""

    logits: np.ndarray  # texts × members × (hate, stereotype); NaN where a member wasn't asked
    config: EnsembleConfig
    vote: Vote

    def _margins(self, output: int) -> np.ndarray:
        logits = self.logits[..., output].astype(np.float64)
        # Members that weren't needed can't change the label, whatever stands in for them.
        stand_in = self.vote.margins_of_present(logits)[:, None]
        return self.vote.margins(np.where(np.isnan(logits), stand_in, logits), self.vote.draw(self.config.sizes))

    @cached_property
    def margins(self) -> np.ndarray:
        return self._margins(0)

    @cached_property
    def stereotype_margins(self) -> np.ndarray:
        return self._margins(1)

    @property
    def calibration(self) -> Calibration:
        return Calibration(**self.config.hate)

    @property
    def is_hate(self) -> np.ndarray:
        return self.margins >= self.calibration.threshold

    @property
    def confidence(self) -> np.ndarray:
        return self.calibration.confidence(self.margins)

    @property
    def hate_probability(self) -> np.ndarray:
        return self.calibration.probability(self.margins)

    @cached_property
    def certainty(self) -> np.ndarray:
        """The confidence that is left once the members' disagreement is taken off the margin."""
        distance = np.abs(self.margins - self.calibration.threshold) - np.nanstd(self.logits[..., 0], axis=1)
        return Calibration(self.calibration.slope).probability(distance)

    @property
    def needs_review(self) -> np.ndarray:
        return self.certainty < REVIEW_BELOW

    @property
    def has_stereotype(self) -> bool:
        return self.config.stereotype is not None and not np.isnan(self.logits[..., 1]).all(axis=1).any()

    @property
    def is_stereotype(self) -> np.ndarray:
        return self.stereotype_margins >= Calibration(**self.config.stereotype or {}).threshold

    @property
    def stereotype_probability(self) -> np.ndarray:
        return Calibration(**self.config.stereotype or {}).probability(self.stereotype_margins)

    @cached_property
    def votes(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each family: the hate votes, and the number of members asked."""
        sizes = self.config.sizes
        by_family = np.split(self.logits[..., 0], np.cumsum(list(sizes.values()))[:-1], axis=1)
        return {
            family: ((logits >= self.calibration.threshold).sum(axis=1), (~np.isnan(logits)).sum(axis=1))
            for family, logits in zip(sizes, by_family, strict=True)
        }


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
        if dtype not in (None, torch.float32, torch.bfloat16, torch.float16):
            raise InputError(f"Members can't run in {dtype}. Choose float32, bfloat16 or float16.")
        device = device or torch.device("cpu")
        self.config = ensemble.config
        self.members = ensemble.members
        self.mode = mode
        self.dtype = dtype or (torch.float32 if mode == "reference" else fastest_dtype(device))
        self.pool = Pool(self.members, device, self.dtype, memory_limit)

    def in_fast_mode(self) -> "Judge":
        """The same members in memory, asked as `fast` asks them."""
        judge = copy.copy(self)
        judge.mode = "fast"
        return judge

    def _logits(self, texts: Sequence[str], vote: Vote, everyone: bool) -> np.ndarray:
        draws = vote.draw(self.config.sizes)
        columns = np.arange(len(self.members)) if everyone else np.unique(draws)
        block = Block(self.pool, texts, [self.members[column] for column in columns])
        logits = np.full((len(texts), len(self.members), 2), np.nan, dtype=np.float32)
        rows = np.arange(len(texts))
        stop_early = self.mode == "fast" and vote.method != "soft" and not everyone
        for column in columns:
            member = self.members[column]
            logits[rows, column] = block.ask(member, rows)
            if not np.isfinite(logits[rows, column, 0]).all():
                raise HsHubError(f"Member {member.name} gave no number in {self.dtype}. Try mode='reference'.")
            if stop_early:
                rows = rows[~vote.settled(logits[rows, :, 0], draws, Calibration(**self.config.hate).threshold)]
                if not len(rows):
                    break
        return logits

    def __call__(self, texts: Iterable[str], vote: Vote | None = None, *, everyone: bool = False) -> Verdicts:
        """Judge texts; each member runs at most once for each. With `everyone`, also members that no run draws."""
        vote = vote or self.config.vote
        logits = [self._logits(block, vote, everyone) for block in blocks(texts)]
        return Verdicts(np.concatenate(logits or [np.empty((0, len(self.members), 2))]), self.config, vote)
