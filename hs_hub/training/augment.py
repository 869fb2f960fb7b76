"""Altered copies of training texts."""

import random
import tomllib
from functools import cache

from wordfreq import top_n_list

from .recipe import RECIPES

ITALIAN_WORDS = 50_000


def with_typo(text: str, chance: random.Random) -> str:
    """The label stays. Swap, drop or double letters of a long word, or lose or add a space."""
    words = text.split()
    long = [position for position, word in enumerate(words) if len(word) > 3]
    if not long:
        return text
    position = chance.choices(long, weights=[len(words[position]) for position in long])[0]
    word = words[position]
    cut = chance.randrange(1, len(word) - 1)
    before, letter, after = word[:cut], word[cut], word[cut + 1 :]
    slips = [
        before + after[0] + letter + after[1:],
        before + after,
        before + letter * 2 + after,
        f"{before} {letter}{after}",
    ]
    if position + 1 < len(words) and chance.random() < 0.25:
        words[position : position + 2] = [word + words[position + 1]]
    else:
        words[position] = chance.choice(slips)
    return " ".join(words)


def _as_sentences(parts: list[str]) -> str:
    return " ".join(part if part.rstrip().endswith((".", "!", "?")) else f"{part}." for part in parts)


def with_context(text: str, harmless: list[str], chance: random.Random) -> str:
    """The label stays. Set a text among harmless ones, as a sentence stands in a long post."""
    parts = chance.choices(harmless, k=chance.randint(1, 2))
    parts.insert(chance.randint(0, len(parts)), text)
    return _as_sentences(parts)


@cache
def _asides() -> dict[str, list[str]]:
    return tomllib.loads((RECIPES / "corpora" / "asides.toml").read_text(encoding="utf-8"))


def with_aside(text: str, surroundings: list[str], chance: random.Random) -> str:
    """The label stays. Add what says nothing of hate: a courtesy, emoji, a name, a code, or unrelated sentences."""
    asides, text = _asides(), text.strip()
    kind = chance.choices(("polite", "emoji", "name", "noise", "surroundings"), (8, 5, 2, 1, 4 * bool(surroundings)))[0]
    if kind == "polite":
        parts = (
            [text, chance.choice(asides["closings"])]
            if chance.random() < 0.8
            else [chance.choice(asides["openings"]), text]
        )
        return _as_sentences(parts) if chance.random() < 0.5 else " ".join(parts)
    if kind == "emoji":
        return f"{text} {chance.choice(asides['emoji']) * chance.choice((1, 1, 1, 2, 3))}"
    if kind == "name":
        name = f"{chance.choice(asides['first_names'])} {chance.choice(asides['surnames'])}"
        return chance.choice(("{name}: {text}", '{name}: "{text}"', '"{text}" ({name})')).format(name=name, text=text)
    if kind == "noise":
        return f"{text} {chance.getrandbits(chance.randint(16, 64)):x}"
    return with_context(text, surroundings, chance)


def remixed(texts: list[str], most_words: int, chance: random.Random) -> str:
    """A text of unknown label: one of `texts`, whole, cropped, joined to another, or with other words in it."""
    words, other = (chance.choice(texts).split() for _ in range(2))
    kind = chance.choice(("whole", "cropped", "joined", "exchanged", "strange"))
    if kind == "cropped":
        most_words = min(most_words, chance.randint(3, max(3, len(words) * 2 // 3)))
    elif kind == "joined":
        words = words[: chance.randint(1, len(words))] + other[chance.randrange(len(other)) :]
    elif kind == "exchanged":
        words = [chance.choice(chance.choice(texts).split()) if chance.random() < 0.25 else word for word in words]
    elif kind == "strange":  # without words from outside the corpus, a student is sure of texts it has never met
        share, italian = chance.random(), top_n_list("it", ITALIAN_WORDS)
        words = [chance.choice(italian) if chance.random() < share else word for word in words]
    start = chance.randint(0, max(0, len(words) - most_words))
    return " ".join(words[start : start + most_words])
