"""Text profiles: what a member reads in place of the raw text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import Any

import emoji
import ftfy
import regex
from preprocessor.defines import Patterns

from .errors import InputError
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


def _name_emoji(text: str) -> str:
    seen: Counter[str] = Counter()

    def name(symbol: str, entry: dict[str, Any]) -> str:
        seen[symbol] += 1
        if seen[symbol] > MAX_EMOJI_REPEATS:
            return " "
        return f" {entry.get('it', entry['en']).strip(':').replace('_', ' ')} "

    emoji.config.load_language("it")
    return emoji.replace_emoji(text, name)


def _clean(text: str) -> str:
    """Repair the Unicode, name the emoji, and write handles and links as the corpus does."""
    text = ftfy.fix_text(INVISIBLE_OUTSIDE_EMOJI.sub("", text), unescape_html=True, normalization="NFKC")
    text = INVISIBLE_OUTSIDE_EMOJI.sub("", text)  # entities and half emoji have just produced more
    if MAY_HOLD_EMOJI.search(text):
        text = unicodedata.normalize("NFC", INVISIBLE.sub("", _name_emoji(text)))
    return MENTION.sub("@user", LINK.sub("URL", text))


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


PROFILES: dict[str, Callable[[str], str]] = {
    "cased": _cased,
    "lower": _lower,
    "undisguised": _undisguised,
    "alberto": _alberto,
}


def check_text(text: object, where: str = "The text") -> str:
    """Return `text` if it can be scored, and otherwise say why not."""
    if not isinstance(text, str):
        raise InputError(f"{where} is {text!r:.40}, not a string. Drop it, or replace it with an empty string.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{where} has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Split it into parts.")
    return text


def prepare_text(text: str, profile: str = "cased") -> str:
    """Rewrite a text as members with this profile read it.

    Args:
        text: At most 100,000 characters.
        profile: `cased`, `lower`, `undisguised` or `alberto`; a member's is its `config.text_profile`.

    Returns:
        The prepared text, which is empty when there is no word to judge: only links, handles, digits or punctuation.

    Example:
        >>> prepare_text("@maria #PortiAperti 🙂")
        '@user porti aperti faccina con sorriso accennato'
    """
    if profile not in PROFILES:
        raise InputError(f"There is no text profile {profile!r}. Choose one of: {', '.join(PROFILES)}.")
    text = _clean(check_text(text))
    if not LETTER.search(PLACEHOLDER.sub("", text)):
        return ""
    return " ".join(PROFILES[profile](text).split())
