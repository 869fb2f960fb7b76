"""The inference code that is saved beside a model, for users who load it without this package.

Transformers loads such code only from one flat folder, so modules are renamed and their imports rewritten as they are
copied: `members/modeling.py` becomes `modeling_member.py`, which is the name that stored configs give.
"""

import re
from functools import cache
from pathlib import Path

RELATIVE_IMPORT = re.compile(r"^( *from )(\.+)([\w.]+)(?= import )", re.MULTILINE)
IS_FLAT = __name__.startswith("transformers_modules")
ROOT = Path(__file__).parents[0 if IS_FLAT else 1]


def _flat_name(module: Path) -> str:
    if module.parent != ROOT:
        return f"{module.stem}_{module.parent.name.removesuffix('s')}"
    return "pipeline_ensemble" if module.stem == "pipeline" else module.stem


def _add_module(module: Path, files: dict[str, bytes]) -> None:
    def flatten(found: re.Match[str]) -> str:
        imported = module.parents[len(found[2]) - 1].joinpath(*found[3].split(".")).with_suffix(".py")
        _add_module(imported, files)
        return f"{found[1]}.{_flat_name(imported)}"

    if (name := f"{_flat_name(module)}.py") not in files:
        files[name] = b""  # taken, in case imports come back to it
        files[name] = RELATIVE_IMPORT.sub(flatten, module.read_text(encoding="utf-8")).encode()


@cache
def flat_code(module: str) -> dict[str, bytes]:
    """The contents of `module`, such as `members/modeling`, and of all that it imports, by their flat names."""
    files: dict[str, bytes] = {}
    path = ROOT / f"{module}.py"
    _add_module(ROOT / f"{_flat_name(path)}.py" if IS_FLAT else path, files)
    return files


def member_code() -> dict[str, bytes]:
    return flat_code("members/modeling")


def write_files(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).write_bytes(content)
