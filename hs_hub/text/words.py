"""Recover Italian words from hashtags and from disguised spellings, by word frequency."""

import math
import re
from functools import cache, lru_cache

LONGEST_WORD = 24
SHORTEST_RUN = 4
# The frequency list holds glued hashtags such as "restiamoumani", all of them long and rare.
RARE_FREQUENCY = 1e-6
RARE_LETTER_COST = 2.0
# Beyond its rarity, each piece costs this much, so that an unknown name isn't cut into syllables.
PIECE_COST = 2.0
UNKNOWN_COST = 16.0
UNKNOWN_LETTER_COST = 2.0

RUNS = re.compile(r"\d+|[^\W\d_]+")
LATIN = re.compile(r"[a-zà-ÿ]+")
CASE_CHANGE = re.compile(r"(?<=[a-zà-ÿ])(?=[A-ZÀ-Þ])|(?<=[A-ZÀ-Þ])(?=[A-ZÀ-Þ][a-zà-ÿ]{2})")
SPACED_LETTERS = re.compile(r"(?<![\w'])[^\W\d_]([ .*_-])(?:[^\W\d_]\1){2,}[^\W\d_](?![\w'])")
TOKEN = re.compile(r"[\w@$]+")
LOOKALIKES = str.maketrans("013457@$", "oieastas")
HAS_LOOKALIKE = re.compile(r"[^\W\d_][013457@$]|[013457@$][^\W\d_]")


@cache
def _frequencies() -> dict[str, float]:
    from wordfreq import get_frequency_dict  # slow to load

    return get_frequency_dict("it", "large")


def frequency(word: str) -> float:
    """A lower-case word's share of Italian text; 0 for an unknown one."""
    return _frequencies().get(word, 0.0)


def _cost(piece: str) -> float:
    if not (share := frequency(piece)):
        return UNKNOWN_COST + UNKNOWN_LETTER_COST * len(piece)
    glued = RARE_LETTER_COST * max(0, len(piece) - 8) if share < RARE_FREQUENCY else 0
    scrap = 4 if len(piece) <= 3 and share < 1e-4 else 0
    return PIECE_COST - math.log(share) + glued + scrap


@lru_cache(maxsize=20_000)
def split_run(letters: str) -> str:
    """Split lower-case letters into their likeliest words (Viterbi, linear in their number)."""
    best = [(0.0, 0)]
    for end in range(1, len(letters) + 1):
        starts = range(max(0, end - LONGEST_WORD), end)
        best.append(min((best[start][0] + _cost(letters[start:end]), start) for start in starts))
    words = []
    end = len(letters)
    while end:
        start = best[end][1]
        words.append(letters[start:end])
        end = start
    return " ".join(reversed(words))


def split_hashtag(tag: str) -> str:
    """Turn `#PortiAperti`, `#porti_aperti` or `#portiaperti` into `porti aperti`."""
    pieces = (piece.lower() for run in RUNS.findall(tag) for piece in CASE_CHANGE.split(run))
    return " ".join(
        split_run(piece) if len(piece) >= SHORTEST_RUN and LATIN.fullmatch(piece) else piece for piece in pieces
    )


def _read_lookalikes(match: re.Match[str]) -> str:
    token = match[0]
    if len(token) < 4 or not HAS_LOOKALIKE.search(token):
        return token
    word = token.translate(LOOKALIKES)
    return word if word in _frequencies() else token


def undisguise(text: str) -> str:
    """Read `s c h i f o` and `sch1f0` as `schifo` in lower-case text, leaving `10mila` and `g7` alone."""
    text = SPACED_LETTERS.sub(lambda match: split_run(match[0].replace(match[1], "")), text)
    return TOKEN.sub(_read_lookalikes, text) if HAS_LOOKALIKE.search(text) else text
