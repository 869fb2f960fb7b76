"""Read decorated, fancy and look-alike letters as the plain Latin ones that they stand for."""

from functools import cache

import regex
from anyascii import anyascii

# Small capitals and letters in boxes or discs, which Unicode's own normalisation leaves alone.
FANCY = regex.compile(r"[\u0250-\u02af\u1d00-\u1d2b\ua730\ua731\ua7af\U0001f150-\U0001f169\U0001f170-\U0001f189]")
BLANKS = regex.compile(r"[\u2800\u3164\uffa0\u115f\u1160]")
# Other scripts need their marks.
DECORATION = regex.compile(r"(?<=[\p{Latin}\p{Common}]|^)\p{M}+")
WORD = regex.compile(r"\p{L}+")
LATIN = regex.compile(r"\p{Latin}")
FOREIGN = regex.compile(r"(?V1)[\p{L}--[\p{Latin}\p{Common}]]")


def plain_letters(text: str) -> str:
    """Comes before emoji are named, since some boxed letters are emoji."""
    return FANCY.sub(lambda letter: anyascii(letter[0]), BLANKS.sub(" ", text))


@cache
def _latin_twin(letter: str) -> str:
    from confusable_homoglyphs.confusables import confusables_data  # slow to load, and most texts never need it

    for form in (letter, letter.swapcase()):
        for twin in (entry["c"] for entry in confusables_data.get(form, ())):
            if twin.isascii() and twin.isalpha():
                twin = "i" if twin == "l" and form.isupper() else twin
                return str(twin.upper() if letter.isupper() else twin.lower())
    return letter


def _in_latin(word: regex.Match[str]) -> str:
    read = FOREIGN.sub(lambda letter: _latin_twin(letter[0]), word[0])
    return str(read if LATIN.search(word[0]) or not FOREIGN.search(read) else word[0])


def without_lookalikes(text: str) -> str:
    """Drop marks that no letter took up, and read `sоnо` with Cyrillic vowels as `sono`. Russian stays Russian."""
    text = DECORATION.sub("", text)
    return WORD.sub(_in_latin, text) if FOREIGN.search(text) and LATIN.search(text) else text
