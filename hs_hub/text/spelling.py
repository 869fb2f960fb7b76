"""Mend joined, split, mistyped, masked and over-accented words, where their frequencies leave no doubt."""

import re
from functools import lru_cache
from itertools import product

from anyascii import anyascii

from ..interruption import allow_interruption
from .words import LATIN, frequency, split_run

COMMON = 1e-6
FUNCTION_WORD = 1e-4
SHORTEST_JOINED = 7
SHORTEST_MISSPELT = 5
MOST_MASKS = 2

LETTERS = re.compile(r"[^\W\d_]+")
ACCENTED = re.compile(r"[À-ɏḀ-ỿ]")
UNDERSCORES = re.compile(r"_+")
SYMBOLS = str.maketrans("013457@$€!", "oieastasei")
# An exclamation mark is a letter only inside a word.
WITH_SYMBOLS = re.compile(r"(?:[\w@$€*]|!(?=[\w@$€]))++")
HAS_SYMBOL = re.compile(r"[^\W\d_](?:[013457@$€*]|!\w)|[013457@$€][^\W\d_]")


def _without_stray_accents(word: str) -> str:
    plain = ACCENTED.sub(lambda letter: anyascii(letter[0]), word)
    best = max((word, plain, plain[:-1] + word[-1]), key=lambda form: frequency(form.lower()))
    return best if frequency(best.lower()) or len(ACCENTED.findall(word)) < 2 else plain


@lru_cache(maxsize=20_000)
def _mend(word: str) -> str:
    if ACCENTED.search(word):
        word = _without_stray_accents(word)
    lower = word.lower()
    if frequency(lower) or len(word) < SHORTEST_MISSPELT or not LATIN.fullmatch(lower):
        return word
    if len(word) < 20:
        pairs = [(lower[:at], lower[at], lower[at + 1], lower[at + 2 :]) for at in range(len(lower) - 1)]
        # Two letters were swapped, or one was doubled.
        forms = (start + two + one * (one != two) + end for start, one, two, end in pairs)
        if frequency(best := max(forms, key=frequency)) >= COMMON:
            return best
    pieces = split_run(lower).split() if len(word) >= SHORTEST_JOINED else []
    unlikely = sum(frequency(piece) < (FUNCTION_WORD if len(piece) <= 3 else COMMON) for piece in pieces)
    are_words = len(pieces) > 1 and unlikely <= len(pieces) // 4 and len(lower) >= 2.5 * len(pieces)
    # Two letters at the end are likelier an ending than a word.
    return " ".join(pieces) if are_words and len(pieces[-1]) > 2 else word


def _rejoin(words: list[str]) -> list[str]:
    """`zin gari` is one word, since a half is rare and the whole is not. `con te` is two."""
    joined = words[:1]
    for word in words[1:]:
        left, right = joined[-1].lower(), word.lower().rstrip(".,;:!?\"'")
        whole = frequency(left + right) if left.isalpha() and right.isalpha() else 0
        if whole > COMMON / 2 and min(frequency(left), frequency(right)) < min(3 * COMMON, whole / 2):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _mend_if_rare(word: re.Match[str]) -> str:
    allow_interruption()
    return word[0] if frequency(word[0].lower()) >= COMMON else _mend(word[0])


def mend_words(line: str) -> str:
    """Known words stay as they are."""
    line = " ".join(_rejoin(UNDERSCORES.sub(" ", line).split()))
    return LETTERS.sub(_mend_if_rare, line)


def _unmask(found: re.Match[str]) -> str:
    token = found[0]
    if len(token) < 4 or token.count("*") > MOST_MASKS or "**" in token or not HAS_SYMBOL.search(token):
        return token
    pattern = token.translate(SYMBOLS).replace("*", "{}")
    forms = [pattern.format(*vowels) for vowels in product("aeiou", repeat=token.count("*"))]
    best = max((*forms, pattern.replace("{}", "")), key=frequency)
    return best if frequency(best) else token


def unmask(line: str) -> str:
    """Read `sch*fo` and `$ch!f0` as `schifo` in lower-case text."""
    return WITH_SYMBOLS.sub(_unmask, line) if HAS_SYMBOL.search(line) else line
