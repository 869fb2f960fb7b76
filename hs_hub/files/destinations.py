"""Check a place to write to, before any work is done."""

from pathlib import Path

from ..errors import InputError


def check_output(path: Path | None, overwrite: bool, *inputs: str) -> None:
    """Refuse, before any work, an output that would destroy something or can't be written."""
    if path is None:
        return
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is the input. Choose another name for the output.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or add --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
