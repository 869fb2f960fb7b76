"""What follows from the answers of the members and the student: margins, labels, probabilities and votes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..members.outputs import FURTHER_OUTPUTS, HATE, STEREOTYPE, TOXICITY
from .calibration import Calibration
from .configuration import EnsembleConfig
from .student import PREDICTED_ERROR
from .vote import Vote

REVIEW_BELOW = 0.6


@dataclass(frozen=True)
class EnsembleOutput:
    """What `Ensemble.predict` returns."""

    logits: np.ndarray  # texts × members × OUTPUTS; NaN where a member wasn't asked
    guesses: np.ndarray  # texts × (OUTPUTS, predicted error), from the student
    member_weight: np.ndarray  # for each text: 1 without a student, and 0 where it needed no member
    config: EnsembleConfig
    vote: Vote

    @staticmethod
    def concatenate(parts: list[EnsembleOutput]) -> EnsembleOutput:
        """The outputs of several blocks as one."""
        arrays = zip(*((part.logits, part.guesses, part.member_weight) for part in parts), strict=True)
        logits, guesses, member_weight = map(np.concatenate, arrays)
        return EnsembleOutput(logits, guesses, member_weight, parts[0].config, parts[0].vote)

    @property
    def _asked(self) -> np.ndarray:
        return self.logits[self.member_weight > 0]

    def _joined(self, of_members: np.ndarray, guess: int) -> np.ndarray:
        joined = (1 - self.member_weight) * self.guesses[:, guess]
        joined[self.member_weight > 0] += self.member_weight[self.member_weight > 0] * of_members
        return joined

    def margins_of(self, output: int) -> np.ndarray:
        """The vote's margins for one of OUTPUTS."""
        logits = self._asked[..., output].astype(np.float64)
        # Members that weren't needed can't change the label, whatever stands in for them.
        filled = np.where(np.isnan(logits), self.vote.margins_of_present(logits)[:, None], logits)
        return self._joined(self.vote.margins(filled, self.vote.draw(self.config.sizes)), output)

    @cached_property
    def margins(self) -> np.ndarray:
        return self.margins_of(HATE)

    @cached_property
    def stereotype_margins(self) -> np.ndarray:
        return self.margins_of(STEREOTYPE)

    @property
    def calibration(self) -> Calibration:
        return self.config.calibration

    @property
    def is_hate(self) -> np.ndarray:
        return self.margins >= self.calibration.threshold

    @property
    def label_logits(self) -> np.ndarray:
        return self.calibration.label_logits(self.margins)

    @property
    def confidence(self) -> np.ndarray:
        return self.calibration.confidence(self.margins)

    @property
    def hate_probability(self) -> np.ndarray:
        return self.calibration.probability(self.margins)

    @cached_property
    def certainty(self) -> np.ndarray:
        """The confidence left once the members' disagreement, or the student's predicted error, is taken off."""
        spread = self._joined(np.nanstd(self._asked[..., HATE], axis=1), PREDICTED_ERROR)
        distance = np.abs(self.margins - self.calibration.threshold) - spread
        return Calibration(self.calibration.slope).probability(distance)

    @property
    def needs_review(self) -> np.ndarray:
        return self.certainty < REVIEW_BELOW

    def has(self, output: str) -> bool:
        """Whether the members that vote answer one of FURTHER_OUTPUTS."""
        lacking = np.isnan(self._asked[..., FURTHER_OUTPUTS[output][0]]).all(axis=1)
        return getattr(self.config, output) is not None and not lacking.any()

    @property
    def is_stereotype(self) -> np.ndarray:
        return self.stereotype_margins >= Calibration(**self.config.stereotype or {}).threshold

    @property
    def stereotype_probability(self) -> np.ndarray:
        return Calibration(**self.config.stereotype or {}).probability(self.stereotype_margins)

    @property
    def toxicity_probability(self) -> np.ndarray:
        return Calibration(**self.config.toxicity or {}).probability(self.margins_of(TOXICITY))

    @cached_property
    def target_probabilities(self) -> np.ndarray:
        """Texts × TARGETS: the probability that the text, if it is hate, attacks the group."""
        margins = np.stack([self.margins_of(column) for column in FURTHER_OUTPUTS["targets"]], axis=1)
        return Calibration(**self.config.targets or {}).probability(margins)

    @cached_property
    def votes(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each family: the hate votes, and the number of members asked."""
        sizes = self.config.sizes
        by_family = np.split(self.logits[..., HATE], np.cumsum(list(sizes.values()))[:-1], axis=1)
        return {
            family: ((logits >= self.calibration.threshold).sum(axis=1), (~np.isnan(logits)).sum(axis=1))
            for family, logits in zip(sizes, by_family, strict=True)
        }
