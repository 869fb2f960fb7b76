"""Put the inference code beside a saved model, for users who load it without this package."""

import shutil
from functools import cache
from pathlib import Path

from transformers.dynamic_module_utils import get_relative_import_files


@cache
def code_files(module: str) -> list[Path]:
    """The file of `module`, and all that it imports from this folder."""
    file = Path(__file__).with_name(f"{module}.py")
    return sorted({file, *map(Path, get_relative_import_files(file))})


def member_code() -> list[Path]:
    return code_files("modeling_member")


def ensemble_code() -> list[Path]:
    return code_files("pipeline_ensemble")


def copy_code(files: list[Path], folder: Path) -> None:
    for file in files:
        shutil.copyfile(file, folder / file.name)
