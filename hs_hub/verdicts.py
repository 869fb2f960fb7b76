"""What follows from the answers of the members and the student: margins, labels, probabilities and votes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .configuration_ensemble import EnsembleConfig
from .student import DOUBT, HATE, STEREOTYPE
from .vote import Calibration, Vote

REVIEW_BELOW = 0.6


@dataclass(frozen=True)
class Verdicts:
    logits: np.ndarray  # texts × members × (hate, stereotype); NaN where a member wasn't asked
    guesses: np.ndarray  # texts × (hate, stereotype, doubt), from the student
    members_say: np.ndarray  # for each text: 1 without a student, and 0 where it needed no member
    config: EnsembleConfig
    vote: Vote

    @property
    def _asked(self) -> np.ndarray:
        return self.logits[self.members_say > 0]

    def _joined(self, of_members: np.ndarray, guess: int) -> np.ndarray:
        joined = (1 - self.members_say) * self.guesses[:, guess]
        joined[self.members_say > 0] += self.members_say[self.members_say > 0] * of_members
        return joined

    def _margins(self, output: int) -> np.ndarray:
        logits = self._asked[..., output].astype(np.float64)
        # Members that weren't needed can't change the label, whatever stands in for them.
        filled = np.where(np.isnan(logits), self.vote.margins_of_present(logits)[:, None], logits)
        return self._joined(self.vote.margins(filled, self.vote.draw(self.config.sizes)), output)

    @cached_property
    def margins(self) -> np.ndarray:
        return self._margins(HATE)

    @cached_property
    def stereotype_margins(self) -> np.ndarray:
        return self._margins(STEREOTYPE)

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
        """The confidence that is left once the members' disagreement, or the student's doubt, is taken off."""
        doubt = self._joined(np.nanstd(self._asked[..., HATE], axis=1), DOUBT)
        distance = np.abs(self.margins - self.calibration.threshold) - doubt
        return Calibration(self.calibration.slope).probability(distance)

    @property
    def needs_review(self) -> np.ndarray:
        return self.certainty < REVIEW_BELOW

    @property
    def has_stereotype(self) -> bool:
        return self.config.stereotype is not None and not np.isnan(self._asked[..., STEREOTYPE]).all(axis=1).any()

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
        by_family = np.split(self.logits[..., HATE], np.cumsum(list(sizes.values()))[:-1], axis=1)
        return {
            family: ((logits >= self.calibration.threshold).sum(axis=1), (~np.isnan(logits)).sum(axis=1))
            for family, logits in zip(sizes, by_family, strict=True)
        }
