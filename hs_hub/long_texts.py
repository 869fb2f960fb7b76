"""Cut a long text into windows, and join their logits into the text's."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from .outputs import HATE, TARGET_COLUMNS
from .splitting import overlapping, packed

Tokens = list[int]


def sentence_windows(paragraphs: Sequence[Sequence[Tokens]], room: int) -> Iterator[Tokens]:
    """A paragraph that fits in `room` tokens is a window. Of a longer one, each run of whole sentences is."""
    # A hateful sentence would be diluted in windows of the full length.
    width = room // 2
    for sentences in paragraphs:
        for run in packed(sentences, room if sum(map(len, sentences)) <= room else width):
            tokens = list(chain(*run))
            if len(tokens) > room:  # with no full stop to go by, windows overlap so that no phrase is lost
                yield from overlapping(tokens, width, max(1, width * 3 // 4))
            elif tokens:
                yield tokens


def join_windows(logits: np.ndarray, counts: np.ndarray, harmless_logit: float | None) -> np.ndarray:
    """From windows × outputs to texts × outputs, for texts of `counts` windows, each at least one.

    The highest window alone would raise a false alarm sooner or later in any long text on a touchy subject. So a
    text's odds are the mean of its windows' odds, in which a window counts as far as it is more suspect than
    `harmless_logit`: plainly innocent ones dilute nothing. Without that figure the highest window counts alone.
    """
    if len(counts) == len(logits):
        return logits
    starts = counts.cumsum() - counts
    joined = np.maximum.reduceat(logits, starts)
    if harmless_logit is not None:
        with np.errstate(invalid="ignore"):  # outputs that the member lacks stay NaN
            log_weights = -np.logaddexp(0, harmless_logit - logits)
            joined = np.logaddexp.reduceat(log_weights + logits, starts) - np.logaddexp.reduceat(log_weights, starts)
    most_hateful = np.lexsort((-logits[:, HATE], np.repeat(starts, counts)))[starts]
    joined[:, TARGET_COLUMNS] = logits[most_hateful, TARGET_COLUMNS]
    return joined
