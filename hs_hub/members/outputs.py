"""What a member can answer. Arrays of logits have a column for each, with NaN for those that a member lacks."""

from itertools import chain, compress

TARGETS = ("origin", "roma", "muslims", "jews", "women", "lgbt", "disability")
OUTPUTS = ("hate", "stereotype", "toxicity", *TARGETS)
HATE, STEREOTYPE, TOXICITY = range(3)
TARGET_COLUMNS = slice(OUTPUTS.index(TARGETS[0]), None)
# What recipes and configs can switch on, beside hate.
FURTHER_OUTPUTS = {
    "stereotype": [STEREOTYPE],
    "toxicity": [TOXICITY],
    "targets": list(range(len(OUTPUTS))[TARGET_COLUMNS]),
}


def output_columns(stereotype: bool, toxicity: bool = False, targets: bool = False) -> list[int]:
    """The places in `OUTPUTS` of the neurons of a head."""
    further = compress(FURTHER_OUTPUTS.values(), (stereotype, toxicity, targets))
    return [HATE, *chain.from_iterable(further)]
