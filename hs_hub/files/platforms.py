"""What the platforms export, as one record for each post, with its whole text and nothing else in WHOLE_TEXT."""

import re
from collections.abc import Callable
from typing import Any

from .table import WHOLE_TEXT, Record, is_blank, lookup

# Where the Twitter API keeps the whole of a text that it cuts off, best first.
WHOLE_TWEET = ("note_tweet.text", "extended_tweet.full_text", "full_text", "text")
TWEET_PARTS = ("retweeted_status", "note_tweet", "extended_tweet", "referenced_tweets")
X_ARCHIVE = re.compile(r"\s*window\.YTD\.[\w.]+\s*=")
WHATSAPP_LINE = re.compile(r"\u200e?\[?\d{1,4}[./-]\d{1,2}[./-]\d{2,4},? \d{1,2}[:.]\d\d[^\]\n-]{0,12}(\]| -) ")


def _records(value: Any) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _joined(*parts: Any) -> str:
    return "\n\n".join(str(part) for part in parts if not is_blank(part))


def whole_tweet(tweet: Record, included: dict[Any, Record] | None = None) -> Any:
    """A retweet is its original: nested, flattened into dotted columns, or among a page's `included` tweets."""
    prefix = "retweeted_status."
    flattened = {key.removeprefix(prefix): value for key, value in tweet.items() if key.startswith(prefix)}
    references = [one for one in _records(tweet.get("referenced_tweets")) if one.get("type") == "retweeted"]
    originals = [(included or {}).get(one.get("id"), one) for one in references]
    sources = tweet.get("retweeted_status"), flattened, *originals, tweet
    return next((text for one in sources for path in WHOLE_TWEET if not is_blank(text := lookup(one, path))), None)


def _x_page(page: Record) -> list[Record] | None:
    if "data" not in page:  # a search that found nothing
        return [] if lookup(page, "meta.result_count") == 0 else None
    tweets = _records(page["data"]) or _records([page["data"]] * ("includes" in page))
    if not tweets or not all({"id", "text"} <= tweet.keys() for tweet in tweets):
        return None
    included = {tweet.get("id"): tweet for tweet in _records(lookup(page, "includes.tweets"))}
    return [tweet | {WHOLE_TEXT: whole_tweet(tweet, included)} for tweet in tweets]


def _telegram(export: Record) -> list[Record] | None:
    chats = _records(lookup(export, "chats.list")) + _records(lookup(export, "left_chats.list"))
    if not chats and not ({"type", "id"} <= export.keys() and isinstance(export.get("messages"), list)):
        return None

    def text_of(message: Record) -> str:
        parts = message["text"] if isinstance(message.get("text"), list) else [message.get("text") or ""]
        return "".join(str(part.get("text", "") if isinstance(part, dict) else part) for part in parts)

    return [
        message | {"chat": chat.get("name"), WHOLE_TEXT: text_of(message)}
        for chat in chats or [export]
        for message in _records(chat.get("messages"))
        if message.get("type") != "service"
    ]


def _mastodon(status: Record) -> list[Record] | None:
    if "content" not in status:
        return None
    shown = status["reblog"] if isinstance(status["reblog"], dict) else status
    return [status | {WHOLE_TEXT: _joined(shown.get("spoiler_text"), shown.get("content"))}]


def _youtube(resource: Record) -> list[Record] | None:
    if "items" in resource:
        is_page = str(resource.get("kind")).startswith("youtube#comment")
        return [one for item in _records(resource["items"]) for one in _youtube(item) or ()] if is_page else None
    first = lookup(resource, "snippet.topLevelComment") or resource
    comments = [first, *_records(lookup(resource, "replies.comments"))]
    texts = [lookup(one, "snippet.textOriginal") or lookup(one, "snippet.textDisplay") for one in comments]
    if texts[0] is None:
        return None
    return [
        {"id": one.get("id"), **one.get("snippet", {}), WHOLE_TEXT: text}
        for one, text in zip(comments, texts, strict=True)
    ]


def _reddit(post: Record) -> list[Record] | None:
    if not post.keys() & {"body", "selftext"}:
        return None
    parts = (post.get(name) for name in ("title", "selftext", "body"))
    return [post | {WHOLE_TEXT: _joined(*(part for part in parts if part not in ("[deleted]", "[removed]")))}]


# By a field that marks the platform's records.
PLATFORMS: dict[str, Callable[[Record], list[Record] | None]] = {
    **dict.fromkeys(("includes", "meta", "__twarc"), _x_page),
    **dict.fromkeys(("messages", "chats"), _telegram),
    **dict.fromkeys(("items", "snippet"), _youtube),
    "reblog": _mastodon,
    "subreddit": _reddit,
}


def posts_in(value: Any) -> list[Record] | None:
    """The posts in a platform's page, chat, thread or post; `None` for any other JSON."""
    if not isinstance(value, dict) or WHOLE_TEXT in value or value.keys().isdisjoint(PLATFORMS):
        return None
    found = (read(value) for mark, read in PLATFORMS.items() if mark in value)
    return next((posts for posts in found if posts is not None), None)
