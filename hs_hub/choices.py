"""Names that users choose among. This module imports nothing, so that `hs-hub --help` can list them at once."""

MODES = ("full", "fast", "reference")
OUTPUT_FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx")
FORMATS = (*OUTPUT_FORMATS, "lines")
KEY_VARIABLE = "HS_HUB_API_KEY"
TARGET_COLUMN = "hate_target"
# By the word that asks `score` for it: each further column's name and type.
EXTRAS: dict[str, tuple[str, type]] = {
    "stereotype": ("stereotype_probability", float),
    "toxicity": ("toxicity_probability", float),
    "target": (TARGET_COLUMN, str),
    "votes": ("hate_votes", str),
    "review": ("review", bool),
    "words": ("top_words", str),
}
