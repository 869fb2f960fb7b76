"""Altered copies of training texts, with the same label."""

import random


def with_typo(text: str, chance: random.Random) -> str:
    """Swap, drop or double letters of a long word, or lose or add a space."""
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


def with_context(text: str, harmless: list[str], chance: random.Random) -> str:
    """Set a text among harmless ones, as a sentence stands in a long post."""
    parts = chance.choices(harmless, k=chance.randint(1, 2))
    parts.insert(chance.randint(0, len(parts)), text)
    return " ".join(part if part.rstrip().endswith((".", "!", "?")) else f"{part}." for part in parts)
