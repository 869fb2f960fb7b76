"""What a DATA argument stands for: a file, a folder, an address or a Hub data set."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from ..errors import InputError
from ..members.storage import first_line
from .reader import format_of, read_table
from .table import ReadOptions, Row, Table, listing
from .text_column import choose_text_column

Purpose = Literal["train", "test"]
# The organisers' file names, and the names of splits on the Hub.
OFFICIAL_FILES = {"train": "*dev_taskAB*.tsv", "test": "*reference_taskAB*.tsv"}
SPLITS = {"train": ("train", "dev"), "test": ("test", "test_all")}
HUB_ID = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w+))?")


def _folder_files(folder: Path, purpose: Purpose) -> list[Path]:
    if any(folder.rglob("*_taskAB*.tsv")):
        files = sorted(folder.rglob(OFFICIAL_FILES[purpose]), key=lambda file: "tweets" not in file.name)
        wanted = OFFICIAL_FILES[purpose]
    else:
        files = sorted(
            file for file in folder.iterdir() if format_of(file.name) and not file.name.startswith((".", "~"))
        )
        split_of = {file: set(re.split(r"[\W_]+", file.name.lower())) for file in files}
        if any(words & {"train", "test"} for words in split_of.values()):
            # Test rows must never slip into training because they share a folder with it.
            files = [file for file in files if purpose in split_of[file]]
        wanted = f"table to {purpose} on"
    if not files:
        raise InputError(f"The folder {folder} has no {wanted}. Name the file itself.")
    return files


def _hub_table(repo: str, split: str | None, purpose: Purpose, options: ReadOptions) -> Table:
    import datasets  # slow to import

    try:
        splits = datasets.load_dataset(repo)
    except Exception as error:  # it raises its own errors, the Hub client's and the system's
        raise InputError(
            f"{repo} is not a file or folder here, and the Hub did not serve it as a data set ({first_line(error)}). "
            "Check the name and the connection, or download the data and give its path."
        ) from error
    split = split or next((name for name in SPLITS[purpose] if name in splits), SPLITS[purpose][0])
    if split not in splits:
        raise InputError(f"{repo} has no split {split!r}; found {listing(splits)}. Choose one as {repo}:SPLIT.")
    data = splits[split]
    for column, feature in data.features.items():
        # Class 0 can be the hateful one, so named classes are read by their names.
        if isinstance(feature, datasets.ClassLabel):
            names = [feature.names[number] if number is not None and number >= 0 else None for number in data[column]]
            data = data.remove_columns(column).add_column(column, names)
    table = Table(
        f"{repo}:{split}",
        "hub",
        data.column_names,
        lambda: map(Row, range(1, len(data) + 1), data, strict=True),
        len(data),
    )
    return choose_text_column(table, options)


def _downloaded_table(address: str, options: ReadOptions) -> Table:
    import datasets

    try:
        path = datasets.DownloadManager().download(address)
    except Exception as error:
        raise InputError(
            f"Can't download {address} ({first_line(error)}). Fetch it yourself and give its path."
        ) from error
    return read_table(path, options, name=unquote(address))


def open_source(source: str, purpose: Purpose, options: ReadOptions | None = None) -> list[Table]:
    """The tables of `source`. Of a folder or data set with splits, only those meant for `purpose`."""
    options = options or ReadOptions()
    if source.startswith(("https://", "http://")):
        return [_downloaded_table(source, options)]
    path = Path(source)
    if path.is_dir():
        return [read_table(file, options) for file in _folder_files(path, purpose)]
    hub_id = HUB_ID.fullmatch(source)
    if hub_id and not path.exists() and not format_of(source):
        return [_hub_table(hub_id[1], hub_id[2], purpose, options)]
    return [read_table(source, options)]
