"""Errors whose message is meant for the user: it names the cause and the way out."""


class HsHubError(Exception):
    """Not a ValueError or an OSError: `pipeline()` catches those, retries, and buries them in tracebacks."""


class InputError(HsHubError, ValueError):
    """A text, option, recipe or data file can't be used as given."""
