"""Which words drove a verdict: each is taken out of the original text in turn, and the text judged again."""

import re
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import regex

from ..text.markup import tag_spans
from ..text.profiles import MENTION, PLACEHOLDER, TIGHT_LINK
from ..text.splitting import overlapping
from ..text.words import SPACED_LETTERS
from .modeling import Ensemble
from .vote import Vote

# Links and handles are matched so as to be skipped whole.
UNIT = regex.compile(
    rf"{SPACED_LETTERS.pattern}|(?P<skip>(?i:{TIGHT_LINK.pattern})|{PLACEHOLDER.pattern}|{MENTION.pattern}|&#?\w+;)"
    r"|#\w[\w\p{Cf}]*|[^\W_](?:[^\W_]|\p{Cf}|[@$€!*]++(?=[^\W_]))*"
    r"|(?=[\p{Extended_Pictographic}\p{Regional_Indicator}])\X"
)
PASSAGE_WORDS = 50
PASSAGE_CHARACTERS = 600
MAX_PASSAGES = 40
MAX_CANDIDATES = 32
MAX_WORDS = 5
# A word is shown if it has at least this share of the strongest word's effect.
SMALLEST_SHARE = 0.1

Span = tuple[int, int]


def word_spans(text: str) -> list[Span]:
    """Words, hashtags and emoji, as positions in the original text."""
    return [match.span() for match in UNIT.finditer(text) if not match["skip"]]


def _without_tags(text: str) -> tuple[str, np.ndarray]:
    """What a reader sees of a text, and where each of those characters stands in it."""
    characters, kept = list(text), np.ones(len(text), dtype=bool)
    for start, end, replacement in tag_spans(text):
        characters[start] = replacement
        kept[start + len(replacement) : end] = False
    return "".join(compress(characters, kept)), np.flatnonzero(kept)


def _passage(ensemble: Ensemble, text: str, vote: Vote) -> Span:
    """The whole of a short text; of a long one, the most hateful of a bounded number of passages."""
    words = [match.span() for match in re.finditer(rf"\S{{1,{PASSAGE_CHARACTERS}}}", text)]
    while len(words) > PASSAGE_WORDS:
        width = max(PASSAGE_WORDS * 2 // 3, 2 * len(words) // MAX_PASSAGES)
        passages = overlapping(words, width, width * 3 // 4)
        words = passages[
            ensemble.predict([text[passage[0][0] : passage[-1][1]] for passage in passages], vote).margins.argmax()
        ]
    return (words[0][0], min(words[-1][1], words[0][0] + PASSAGE_CHARACTERS)) if words else (0, 0)


def explain(ensemble: Ensemble, text: str, is_hate: bool, vote: Vote) -> list[dict[str, Any]]:
    """The words that most support the verdict, strongest first. `weight` is the margin lost without the word."""
    # One member of each family ranks words much as all do, in a fraction of the time.
    vote = replace(vote, method="soft", runs=1, sample={family: min(1, drawn) for family, drawn in vote.sample.items()})
    visible, places = _without_tags(text)
    first, last = _passage(ensemble, visible, vote)
    passage = visible[first:last]
    # Short words are articles and prepositions, but a short span that is no word is an emoji.
    spans = sorted(word_spans(passage), key=lambda span: (passage[span[0]].isalnum(), span[0] - span[1]))[
        :MAX_CANDIDATES
    ]
    margins = ensemble.predict([passage, *(f"{passage[:start]} {passage[end:]}" for start, end in spans)], vote).margins
    if len(spans) == 1:  # without its only word a text is blank, and that margin is a rule, not a measurement
        margins[1] = ensemble.config.threshold
    weights = (margins[0] - margins[1:]) * (1 if is_hate else -1)
    in_text = [(int(places[first + start]), int(places[first + end - 1]) + 1) for start, end in spans]
    return [
        {
            "word": text[slice(*in_text[rank])],
            "start": in_text[rank][0],
            "end": in_text[rank][1],
            "weight": float(weights[rank]),
        }
        for rank in np.argsort(-weights, kind="stable")[:MAX_WORDS]
        if weights[rank] > max(0, SMALLEST_SHARE * weights.max())
    ]
