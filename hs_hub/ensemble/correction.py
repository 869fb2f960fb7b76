"""What `hs-hub adapt` adds to an ensemble: a shift of every member's logit for hate, on texts like a site's own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import HashingVectorizer

from ..errors import HsHubError
from ..members.files import REMEDY, MemberFiles
from ..members.storage import first_line
from ..text.profiles import prepare_text
from .loaded_members import Block

# So few that every bucket mixes many n-grams, and no word can be read off the weights.
BUCKETS = 2**14
PROFILE = "undisguised-2"
NGRAMS = HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), n_features=BUCKETS)


def correction_features(block: Block, host: MemberFiles | None) -> sparse.csr_array:
    """Texts × (hashed character n-grams, the host member's vector, 1); all zero for a text without words."""
    prepared: Sequence[str] = [prepare_text(text, PROFILE) for text in block.texts]
    vectors = block.vectors(host) if host else np.zeros((len(prepared), 0))
    has_words = np.array(list(map(bool, prepared)), dtype=float)[:, None]
    return sparse.csr_array(sparse.hstack([NGRAMS.transform(prepared), vectors * has_words, has_words]))


def shifts(features: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """`weights` is adaptations × (gate, shift) × features. A gate opens as far as a text is like the taught ones."""
    return np.sum(expit(features @ weights[:, 0].T) * (features @ weights[:, 1].T), axis=1)


def load_correction(path: Path, host: MemberFiles | None) -> np.ndarray:
    width = host.config.encoder_settings["hidden_size"] if host else 0
    try:
        return load_file(path)["weights"].reshape(-1, 2, BUCKETS + width + 1)
    except (SafetensorError, KeyError, ValueError) as error:
        raise HsHubError(f"The correction {path} can't be loaded ({first_line(error)}). {REMEDY}") from error
