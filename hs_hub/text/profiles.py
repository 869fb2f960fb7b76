"""Text profiles: what a member reads in place of the raw text.

Stored members name their profile, so one never changes. Those ending in `-2` supersede the others.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import Any

import emoji
import ftfy
import regex
from preprocessor.defines import Patterns

from ..errors import InputError
from ..interruption import allow_interruption
from .alphabets import plain_letters, without_lookalikes
from .markup import strip_markup
from .spelling import mend_words, unmask
from .words import split_hashtag, undisguise

MAX_CHARACTERS = 100_000
# Names are far longer than emoji, so a flood of them would multiply the work.
MAX_EMOJI_REPEATS = 3

# Only these two patterns of tweet-preprocessor are safe; the guards keep e-mail addresses and "C#" whole.
MENTION = re.compile(rf"(?<!\w)(?=@\w){Patterns.MENTION_PATTERN.pattern}")
HASHTAG = re.compile(rf"(?=#\w){Patterns.HASHTAG_PATTERN.pattern}")
LINK = re.compile(
    r"""(?:https?://|\bwww\.|\b(?:pic\.twitter\.com|t\.co|bit\.ly|youtu\.be)/)[^\s<>"«»]*[\w/=#-]""", re.IGNORECASE
)
PLACEHOLDER = re.compile(r"@user\b|\bURL\b")
LETTER = re.compile(r"[^\W\d_]")
# Joiners and tag characters hold emoji together, so they go only once those are named.
INVISIBLE_OUTSIDE_EMOJI = regex.compile(r"(?V1)[[\p{DI}\ufffd\x00]--[\u200d\U000e0020-\U000e007f]]")
INVISIBLE = regex.compile(r"\p{DI}")
MAY_HOLD_EMOJI = re.compile(r"[©®\u2000-\U0010ffff]")
REPEATED_LETTER = re.compile(r"([^\W\d_])\1{2,}")
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
ALBERTO_TOKEN = re.compile(r"</?(?:user|url|number|hashtag)>|[^\W\d_]+|[!?]")
# Its vocabulary spells a tag as "<", "##url", "##>": pieces that only a split on spaces alone can produce.
ALBERTO_TAGS = {"@user": " <user> ", "URL": " <url> "}
STACKED_MARKS = regex.compile(r"\P{ccc=0}{32,}")

SKIN_TONE = re.compile("[\U0001f3fb-\U0001f3ff]")
GROUP_EMOJI = {
    "🏳‍🌈": "lgbt",
    "🏳‍⚧": "trans",
    "⚧": "trans",
    "✡": "ebrei",
    "🕎": "ebrei",
    "☪": "musulmani",
    "♿": "disabili",
}
# It ends at what addresses seldom hold and sentences often do. Twitter's have ten characters, whatever follows.
TIGHT_LINK = re.compile(
    r"(?:https?://)?\b(?:pic\.twitter\.com|t\.co)/[a-z0-9]{1,10}"
    r"|(?:https?://|\bwww\.|\b(?:bit\.ly|youtu\.be)/)[\w.~:/?#@&=%+-]*[\w/=#-]"
    r"|[<\[]url[>\]]",
    re.IGNORECASE | re.ASCII,
)
# What corpora and exports write in place of a handle or an attachment.
HANDLE_TAG = re.compile(r"@?<(?:user|mention_\d+)>", re.IGNORECASE)
MEDIA_TAG = re.compile(r"<(?:photo|video|document|number)>")
# In `"a" or "b"` the first mark is closed at once, and encloses nothing.
ENCLOSED = re.compile(r"""(?!["«][^"«»]*+(?<![\s(:"«])["»].{2})["'«]\s*+(.*)["'»]\.?""", re.DOTALL)
SPACED_PUNCTUATION = re.compile(r"(?<!\s)\s++(?=[,.;:!?])")
SENTENCE_END = re.compile(r"""(?:(?<=[.!?])|(?<=[.!?]["»)])) """)


def _name_emoji(text: str, own_names: dict[str, str]) -> str:
    seen: Counter[str] = Counter()

    def name(symbol: str, entry: dict[str, Any]) -> str:
        seen[symbol] += 1
        if seen[symbol] > MAX_EMOJI_REPEATS:
            return " "
        return f" {own_names.get(symbol) or entry.get('it', entry['en']).strip(':').replace('_', ' ')} "

    emoji.config.load_language("it")
    return emoji.replace_emoji(text, name)


def _in_order(text: str) -> str:
    """Normalising would sort a long stack of marks in the same way, in quadratic time."""
    return STACKED_MARKS.sub(lambda marks: "".join(sorted(marks[0], key=unicodedata.combining)), text)


def _repair(text: str) -> str:
    text = ftfy.fix_text(_in_order(INVISIBLE_OUTSIDE_EMOJI.sub("", text)), unescape_html=True, normalization="NFKC")
    return INVISIBLE_OUTSIDE_EMOJI.sub("", text)  # entities and half emoji have just produced more


def _with_named_emoji(text: str, own_names: dict[str, str]) -> str:
    if not MAY_HOLD_EMOJI.search(text):
        return text
    return unicodedata.normalize("NFC", _in_order(INVISIBLE.sub("", _name_emoji(text, own_names))))


def _clean(text: str) -> str:
    """Repair the Unicode, name the emoji, and write handles and links as the corpus does."""
    return MENTION.sub("@user", LINK.sub("URL", _with_named_emoji(_repair(text), {})))


def _clean_2(text: str) -> str:
    """Also undo markup, skin tones, other alphabets, and quotation marks round the whole text."""
    text = strip_markup(_repair(plain_letters(text)))
    text = TIGHT_LINK.sub(" URL ", HANDLE_TAG.sub("@user", MEDIA_TAG.sub(" ", text)))
    if not text.isascii():
        text = without_lookalikes(_with_named_emoji(SKIN_TONE.sub("", text), GROUP_EMOJI))
    text = MENTION.sub("@user", text).strip()
    for _ in range(2):  # a quoted text may be quoted again
        text = inner[1].strip() if (inner := ENCLOSED.fullmatch(text)) else text
    return text


def _cased(text: str) -> str:
    return HASHTAG.sub(lambda tag: f" {split_hashtag(tag[0])} ", text)


def _lower(text: str) -> str:
    return _cased(text).lower()


def _undisguised(text: str) -> str:
    return REPEATED_LETTER.sub(r"\1\1", undisguise(_lower(PLACEHOLDER.sub(" ", text))))


def _alberto(text: str) -> str:
    text = HASHTAG.sub(lambda tag: f" <hashtag> {split_hashtag(tag[0])} </hashtag> ", text)
    text = NUMBER.sub(" <number> ", PLACEHOLDER.sub(lambda found: ALBERTO_TAGS[found[0]], text))
    return " ".join(ALBERTO_TOKEN.findall(REPEATED_LETTER.sub(r"\1\1", text.lower())))


def _cased_2(line: str) -> str:
    return mend_words(_cased(line))


def _lower_2(line: str) -> str:
    return _cased_2(line).lower()


def _undisguised_2(line: str) -> str:
    line = SPACED_PUNCTUATION.sub("", mend_words(unmask(_undisguised(line))))
    return " ".join(sentence for sentence, _ in groupby(sentences(line)))


def _alberto_2(line: str) -> str:
    parts = re.split(r"(#\w+)", line)  # hashtags keep their marks, for AlBERTo's tags
    return _alberto(" ".join(part if number % 2 else mend_words(part) for number, part in enumerate(parts)))


FIRST_PROFILES: dict[str, Callable[[str], str]] = {
    "cased": _cased,
    "lower": _lower,
    "undisguised": _undisguised,
    "alberto": _alberto,
}
PROFILES = FIRST_PROFILES | {
    "cased-2": _cased_2,
    "lower-2": _lower_2,
    "undisguised-2": _undisguised_2,
    "alberto-2": _alberto_2,
}


def sentences(paragraph: str) -> list[str]:
    """Of prepared text. An abbreviation ends one too, which only offers a window one more place to end."""
    return SENTENCE_END.split(paragraph)


def check_text(text: object, where: str = "The text") -> str:
    """Return `text` if it can be scored, and otherwise say why not."""
    if not isinstance(text, str):
        raise InputError(f"{where} is {text!r:.40}, not a string. Drop it, or replace it with an empty string.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it into parts.")
    return text


def prepare_paragraphs(text: str, profile: str) -> list[str]:
    """The prepared text, cut into paragraphs unless the profile is one of the first."""
    if profile not in PROFILES:
        raise InputError(f"There is no text profile {profile!r}. Choose one of: {', '.join(PROFILES)}.")
    lines = [_clean(check_text(text))] if profile in FIRST_PROFILES else _clean_2(check_text(text)).splitlines()
    if not any(LETTER.search(PLACEHOLDER.sub("", line)) for line in lines):
        return []
    paragraphs: list[list[str]] = [[]]
    for before, line in pairwise(["", *lines]):
        allow_interruption()
        # A line that takes up an unfinished sentence was only wrapped.
        if not (line.lstrip()[:1].islower() and before.strip() and before.rstrip()[-1] not in ".!?"):
            paragraphs.append([])
        paragraphs[-1] += PROFILES[profile](line).split()
    return [" ".join(words) for words in paragraphs if words]


def has_link(text: str) -> bool:
    """Whether it holds an address, or a corpus's placeholder for one."""
    return "URL" in text or bool(TIGHT_LINK.search(text))


def prepare_text(text: str, profile: str = "cased") -> str:
    """Rewrite a text as members with this profile read it.

    Args:
        text: At most 100,000 characters.
        profile: `cased-2`, `lower-2`, `undisguised-2`, `alberto-2`, or one of those without the `-2`. A member's is
            its `config.text_profile`.

    Returns:
        The prepared text, which is empty when there is no word to judge: only links, handles, digits or punctuation.

    Example:
        >>> prepare_text("@maria #PortiAperti 🙂")
        '@user porti aperti faccina con sorriso accennato'
    """
    return " ".join(prepare_paragraphs(text, profile))
