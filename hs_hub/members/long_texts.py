"""Join the logits of a long text's windows into the text's."""

import numpy as np

from .outputs import HATE, TARGET_COLUMNS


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
