"""The package's folders show its architecture: each imports only those above it in this list."""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import hs_hub
from hs_hub.ensemble.files import ensemble_code

PACKAGE = Path(hs_hub.__file__).parent
LEVELS = [
    {"choices", "errors", "interruption", "progress"},
    {"text"},
    {"members"},
    {"ensemble"},
    {"pipeline"},
    {"files"},
    {"evaluation"},
    {"training"},
    {"hub", "scoring", "serving", "experiments"},
    {"registered"},
    {"cli"},
    {"__init__", "__main__"},
]
LEVEL_OF = {part: number for number, parts in enumerate(LEVELS) for part in parts}
MODULES = sorted(file.relative_to(PACKAGE) for file in PACKAGE.rglob("*.py"))


def nodes(module, kind):
    return [node for node in ast.walk(ast.parse((PACKAGE / module).read_bytes())) if isinstance(node, kind)]


def test_no_folder_imports_one_below_it():
    wrong = []
    for module in MODULES:
        own = Path(module.parts[0]).stem
        for node in nodes(module, ast.ImportFrom):
            assert not (node.module or "").startswith("hs_hub")
            if node.level == len(module.parts) and node.module:  # out of its own folder
                wrong += [f"{module}: {node.module}"] * (LEVEL_OF[node.module.partition(".")[0]] >= LEVEL_OF[own])
            elif node.level and not node.module:
                assert [name.name for name in node.names] == ["__version__"]
    assert wrong == []


def test_only_commands_print():
    printing = {module.parts[0] for module in MODULES for name in nodes(module, ast.Name) if name.id == "print"}
    assert printing == {"cli"}


@pytest.mark.parametrize("start", [[sys.executable, "-m", "hs_hub"], [Path(sys.executable).with_name("hs-hub")]])
@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 0), (["score", "posts.csv", "--mode", "fats"], 2)])
def test_help_and_a_mistyped_option_wait_for_no_large_library(start, arguments, status):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([*start, *arguments], env=environment, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == status and "argparse" in imported
    assert not imported & {"torch", "transformers", "numpy", "pyarrow"}


@pytest.mark.parametrize(
    "name", ["configuration_member", "modeling_member", "tokenization_member", "pipeline_ensemble"]
)
def test_saved_code_is_flat_under_the_names_that_stored_configs_give(name):
    code = ensemble_code()
    imports = [
        node for node in ast.walk(ast.parse(code[f"{name}.py"])) if isinstance(node, ast.ImportFrom) and node.level
    ]
    assert imports and all(node.level == 1 and f"{node.module}.py" in code for node in imports)
