"""The pretrained encoder under an adapter: fetched from the commit that pins it, checked and read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.torch import load_file

from ..errors import HsHubError
from .encoders import load_encoder
from .storage import SHA256, checksum, download


def pinned_file(repo: str, revision: str, name: str, hub_options: Mapping[str, Any]) -> Path:
    path = download("the encoder", repo, revision, [name], **hub_options) / name
    if not path.is_file():
        raise HsHubError(f"The encoder {repo} has no {name} in the cache. Load the model once while online.")
    return path


def verify_download(file: Path, expected: str | None) -> None:
    """Format 1 has no checksum of the encoder, but the Hub's cache names a large file by it."""
    expected = expected or file.resolve().name
    if SHA256.fullmatch(expected) and checksum(file) != expected:
        raise HsHubError(f"The cached encoder {file.resolve()} is damaged. Delete it, and it downloads again.")


def read_encoder(file: Path, settings: dict[str, Any]) -> Any:
    # Word vectors stay mapped, as few are read. Layers are copied from a mapping of their own, which then
    # closes: in the same one they would stay resident after they are replaced.
    layers = {key: tensor.clone() for key, tensor in load_file(file).items() if ".layer." in key}
    return load_encoder(settings, state_dict=load_file(file) | layers)
