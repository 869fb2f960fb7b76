"""N-gram members: models fitted with scikit-learn and kept as plain arrays.

Arrays can't carry code, and unlike estimators they open under any later release of scikit-learn.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy import sparse
from scipy.special import expit
from transformers import PreTrainedConfig

from ..interruption import allow_interruption
from ..text.profiles import prepare_text
from ..text.splitting import overlapping
from .files import MemberFiles
from .outputs import OUTPUTS
from .storage import FORMAT_VERSION, NGRAM_TYPE, WEIGHTS, own_settings

Arrays = dict[str, np.ndarray]
WORD = re.compile(r"\w+")
LONGEST_FRAGMENT = 5
LONGEST_WHOLE_TEXT = 600
WINDOW_CHARACTERS = 240
# Kernel rows and the forest's dense features are held for this many texts at a time.
CHUNK = 256


class NgramConfig(PreTrainedConfig):
    """`features` is what `Features` needs."""

    model_type = NGRAM_TYPE

    format_version: int = FORMAT_VERSION
    model: str = "logreg"
    features: dict[str, Any] = field(default_factory=dict)
    text_profile: str = "cased"
    stereotype: bool = False
    about: dict[str, Any] = field(default_factory=dict)


def holds_training_texts(settings: dict[str, Any]) -> bool:
    """Whether a member gives away training texts or whole words of them: as support vectors, or in its vocabulary."""
    ngrams = settings.get("features", {}).get("ngrams", [])
    has_words = any(analyzer == "word" or longest > LONGEST_FRAGMENT for analyzer, _, longest in ngrams)
    return has_words or settings.get("model") == "stack"


class Features:
    """Prepared texts to a sparse matrix: n-gram counts or TF-IDF, and optionally the second paper's three counts."""

    def __init__(self, settings: dict[str, Any], arrays: Arrays | None = None) -> None:
        from sklearn.feature_extraction.text import CountVectorizer  # slow to import

        self.settings = settings
        self.arrays = {} if arrays is None else arrays
        self._stop_words = frozenset(settings["stop_words"])
        vocabularies = json.loads(arrays["vocabularies"].tobytes()) if arrays else [None] * len(settings["ngrams"])
        self._counters = [
            CountVectorizer(analyzer=analyzer, ngram_range=(low, high), vocabulary=vocabulary, dtype=np.float64)
            for (analyzer, low, high), vocabulary in zip(settings["ngrams"], vocabularies, strict=True)
        ]

    def __call__(self, texts: Sequence[str], *, fit: bool = False) -> Any:
        from sklearn.preprocessing import normalize

        kept = texts
        if self._stop_words:
            kept = [
                WORD.sub(lambda word: "" if word[0].lower() in self._stop_words else word[0], text) for text in texts
            ]
        blocks = []
        for number, counter in enumerate(self._counters):
            block = counter.fit_transform(kept) if fit else counter.transform(kept)
            if self.settings["tfidf"]:
                if fit:
                    texts_with = np.bincount(block.indices, minlength=block.shape[1])
                    self.arrays[f"idf.{number}"] = np.log((1 + len(texts)) / (1 + texts_with)) + 1
                block = normalize(block @ sparse.diags(self.arrays[f"idf.{number}"]))
            blocks.append(block)
        if self.settings["count_features"]:
            counts = np.array([(len(text.split()), text.count("!"), "?" in text) for text in texts], dtype=float)
            if fit:
                self.arrays["highest_counts"] = counts.max(axis=0).clip(min=1)
            blocks.append(sparse.csr_matrix((counts / self.arrays["highest_counts"]).clip(max=1)))
        if fit:
            vocabularies = [counter.get_feature_names_out().tolist() for counter in self._counters]
            self.arrays["vocabularies"] = np.frombuffer(json.dumps(vocabularies).encode(), dtype=np.uint8)
        return sparse.hstack(blocks, format="csr").sorted_indices()


def _kernel_margin(matrix: Any, arrays: Arrays) -> np.ndarray:
    from sklearn.metrics.pairwise import rbf_kernel

    parts = arrays["svm.data"], arrays["svm.indices"], arrays["svm.indptr"]
    vectors = sparse.csr_matrix(parts, shape=(len(arrays["svm.weights"]), matrix.shape[1]))
    vectors.check_format()  # a stranger's indices must not reach compiled code unchecked
    return rbf_kernel(matrix, vectors, gamma=arrays["svm.gamma"].item()) @ arrays["svm.weights"] + arrays["svm.bias"]


def _forest_share(matrix: Any, arrays: Arrays) -> np.ndarray:
    """Walk all trees for all texts at once. The trees' nodes are numbered in one sequence, parents first."""
    dense, roots = matrix.astype(np.float32).toarray(), arrays["forest.roots"]
    left, right, feature, cut = (arrays[f"forest.{name}"] for name in ("left", "right", "feature", "cut"))
    nodes, texts = np.tile(roots, len(dense)), np.repeat(np.arange(len(dense)), len(roots))
    walking = np.arange(len(nodes))
    while len(walking := walking[np.minimum(left[nodes[walking]], right[nodes[walking]]) > nodes[walking]]):
        at = nodes[walking]
        nodes[walking] = np.where(dense[texts[walking], feature[at]] <= cut[at], left[at], right[at])
    return arrays["forest.share"][nodes].reshape(len(dense), -1).mean(axis=1)


def _bayes_logit(matrix: Any, arrays: Arrays) -> np.ndarray:
    return (matrix > 0) @ arrays["bayes.weights"] + arrays["bayes.bias"]


def share_to_logit(share: np.ndarray) -> np.ndarray:
    """Half of the trees is not a majority, as in scikit-learn."""
    return np.log((share + 1e-3) / (1 - share + 1e-3)) - 1e-6


def predict_logits(model: str, matrix: Any, arrays: Arrays) -> np.ndarray:
    if model == "bayes":
        return _bayes_logit(matrix, arrays)
    if model == "forest":
        return share_to_logit(_forest_share(matrix, arrays))
    if model == "stack":
        parts = _kernel_margin(matrix, arrays), expit(_bayes_logit(matrix, arrays)), _forest_share(matrix, arrays)
        matrix = np.stack(parts, axis=1)
    return matrix @ arrays["weights"] + arrays["bias"]


def split_windows(text: str) -> list[str]:
    """A prepared text as one window, as overlapping ones if it is long, or as none if it is blank."""
    if len(text) <= LONGEST_WHOLE_TEXT:
        return [text] if text else []
    return overlapping(text, WINDOW_CHARACTERS, WINDOW_CHARACTERS // 2)


class NgramMember:
    def __init__(self, files: MemberFiles) -> None:
        self.files = files
        with files.reading():
            self.config = NgramConfig(**own_settings(NgramConfig, files.settings))
            arrays = load_file(files.path(WEIGHTS))
            self.features = Features(self.config.features, arrays)
        self._outputs = [
            {key.removeprefix(f"{output}."): array for key, array in arrays.items() if key.startswith(f"{output}.")}
            for output in OUTPUTS[: 1 + self.config.stereotype]
        ]

    def window_logits(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Windows × OUTPUTS, and how many of them each text has."""
        of_text = [split_windows(prepare_text(text, self.config.text_profile)) for text in texts]
        windows = [window for some in of_text for window in some]
        logits = np.full((len(windows), len(OUTPUTS)), np.nan, dtype=np.float32)
        with self.files.reading():
            for start in range(0, len(windows), CHUNK):
                allow_interruption()
                matrix = self.features(windows[start : start + CHUNK])
                for output, arrays in enumerate(self._outputs):
                    logits[start : start + CHUNK, output] = predict_logits(self.config.model, matrix, arrays)
        return logits, np.array([len(some) for some in of_text])
