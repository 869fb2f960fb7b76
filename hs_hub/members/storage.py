"""Find the files of members and ensembles, on disk or on the Hub, and check them."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import tqdm
from transformers import PreTrainedConfig

from ..errors import HsHubError

FORMAT_VERSION = 2
NGRAM_TYPE = "haspeede-ngram"

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
ADAPTERS = "adapters.safetensors"
SHARED = "shared.safetensors"
BASE = "base.safetensors"
TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
MEMBER_FILES = (CONFIG, WEIGHTS, ADAPTERS, SHARED, BASE, TOKENIZER, TOKENIZER_CONFIG)
MEMBERS = "members"
STUDENT = "student.safetensors"
CORRECTION = "correction.safetensors"
SEEN = "seen.safetensors"
SCRATCH = ".partial-"

NAME = re.compile(r"[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*")
COMMIT = re.compile(r"[0-9a-f]{40}")
SHA256 = re.compile(r"[0-9a-f]{64}")
HUB_OPTIONS = ("token", "cache_dir", "local_files_only", "force_download")


def check_format(version: object) -> None:
    """Refuse what a later release wrote."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise HsHubError(
            f"This model was saved in format {version}, and this hs_hub reads up to {FORMAT_VERSION}. Upgrade hs_hub."
        )


def own_settings(config_class: Any, stored: dict[str, Any]) -> dict[str, Any]:
    """Only the fields that our config declares: those it inherits can name code for Transformers to fetch and run."""
    own = {field.name for field in fields(config_class)} - {field.name for field in fields(PreTrainedConfig)}
    return {key: value for key, value in stored.items() if key in own}


def hub_options(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `from_pretrained` that also apply to every download it leads to."""
    return {key: options[key] for key in HUB_OPTIONS if options.get(key) is not None}


def first_line(error: BaseException) -> str:
    """A library's reason, short enough to stand inside one of our messages."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


class _LateBar(tqdm):
    """Shows only when something really downloads."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"delay": 1})


def download(what: str, repo: str, revision: str | None, files: Iterable[str], **options: Any) -> Path:
    """The cached folder of a Hub repository, holding those of `files` that it has."""
    options = {"tqdm_class": _LateBar} | options
    try:
        return Path(snapshot_download(repo, revision=revision, allow_patterns=list(files), **options))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        raise HsHubError(
            f"Can't get {what} {repo}: it is not a folder here, nor cached, and the Hub did not serve it "
            f"({first_line(error)}). Check the name and the connection; if it is private, run `hf auth login`."
        ) from error


def find_folder(what: str, source: str | os.PathLike[str], files: Iterable[str], options: dict[str, Any]) -> Path:
    """The folder that a `from_pretrained` call names."""
    subfolder = options.get("subfolder") or ""
    if Path(source).is_dir():
        return Path(source, subfolder).absolute()
    patterns = [f"{subfolder}/{name}".lstrip("/") for name in files]
    return download(what, str(source), options.get("revision"), patterns, **hub_options(options)) / subfolder


def inside(folder: Path, name: str) -> Path:
    """The path of `name`, unless a link leads out of `folder`."""
    # The Hub's cache is made of links, from <cache>/<repository>/snapshots/<commit> to its blobs.
    root = next((above.parents[1] for above in folder.parents if above.match("models--*/snapshots")), folder)
    if not (folder / name).resolve().is_relative_to(root.resolve()):
        raise HsHubError(f"{folder / name} is a link that leads out of its folder. Replace it with the file itself.")
    return folder / name


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise HsHubError(f"Can't read {path} ({first_line(error)}). Restore it from a copy.") from error


def json_bytes(content: object) -> bytes:
    """JSON that is the same on every system, since files are checksummed."""
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode()


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Write so that a kill leaves the old file or the new one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(path: Path) -> None:
    """Tidy up after a `whole_file` that was killed. Only for a caller that holds a lock on `path`."""
    for file in path.parent.iterdir():
        if re.fullmatch(rf"\.{re.escape(path.name)}\.\d+\.partial", file.name):
            file.unlink()


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def check_new_folder(target: Path) -> None:
    if target.exists() and (not target.is_dir() or any(not part.match(f"{SCRATCH}*") for part in target.iterdir())):
        raise HsHubError(f"{target} already exists and is not empty. Choose another folder, or remove it.")


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Fill a new or empty folder. Its config arrives last, so an unfinished one never loads."""
    check_new_folder(target)
    target.mkdir(parents=True, exist_ok=True)
    for killed in target.glob(f"{SCRATCH}*"):
        shutil.rmtree(killed)
    with TemporaryDirectory(dir=target, prefix=SCRATCH) as scratch:
        yield Path(scratch)
        for part in sorted(Path(scratch).iterdir(), key=lambda part: part.name == CONFIG):
            part.rename(target / part.name)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a large file that never changes a second name, where the file system allows it."""
    try:
        target.hardlink_to(source.resolve())
    except OSError:
        shutil.copyfile(source, target)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def member_file(folder: Path, name: str) -> Path:
    """Members in an ensemble's folder may leave their shared adapter to it."""
    if name == SHARED and folder.parent.name == MEMBERS and not (folder / name).exists():
        return inside(folder.parents[1], name)
    return inside(folder, name)


def checksums(folder: Path) -> dict[str, str]:
    """A member's files, as an ensemble lists them."""
    files = {name: member_file(folder, name) for name in MEMBER_FILES if name != SHARED or (folder / ADAPTERS).exists()}
    return {name: checksum(file) for name, file in files.items() if file.is_file()}
