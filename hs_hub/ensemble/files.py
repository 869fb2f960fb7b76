"""Find an ensemble's manifest, members and other weights, in a folder or on the Hub, and check them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from huggingface_hub.utils.tqdm import tqdm

from ..errors import HsHubError
from ..members.files import REMEDY, MemberFiles
from ..members.outputs import FURTHER_OUTPUTS
from ..members.remote_code import flat_code
from ..members.storage import (
    CONFIG,
    MEMBER_FILES,
    MEMBERS,
    SHARED,
    TOKENIZER_CONFIG,
    checksum,
    download,
    find_folder,
    hub_options,
    inside,
    own_settings,
    read_json,
)
from .configuration import TASK, EnsembleConfig
from .tokenization import TOKENIZER_SETTINGS

BUNDLED = Path(__file__).parents[1] / "bundled"
PARALLEL_MEMBERS = 8


def resolve_model(model: str | Path) -> str:
    """`bundled` is the package's own ensemble, unless a folder here has that name."""
    return str(BUNDLED if model == "bundled" and not Path(model).is_dir() else model)


def model_title(model: str | Path) -> str:
    return "the bundled ensemble" if resolve_model(model) == str(BUNDLED) else str(model)


def ensemble_code() -> dict[str, bytes]:
    """The files that let an ensemble load without the package."""
    return flat_code("pipeline") | {TOKENIZER_CONFIG: TOKENIZER_SETTINGS}


class _Silent(tqdm):
    """One bar counts the members; ninety more would bury it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})


def _fetch(what: str, files: list[str], source: str, folder: Path, options: dict[str, Any]) -> None:
    """Add files to the folder of an ensemble that lies on the Hub."""
    if not Path(source).is_dir():
        # The snapshot's folder is named for its commit, so a push in the meantime changes nothing.
        find_folder(what, source, files, options | {"revision": folder.parts[folder.parts.index("snapshots") + 1]})


def _find_weights(name: str, expected: str, source: str, folder: Path, options: dict[str, Any]) -> None:
    what = f"the {Path(name).stem}"
    _fetch(f"{what} from", [name], source, folder, options)
    file = inside(folder, name)
    if not file.is_file() or checksum(file) != expected:
        raise HsHubError(f"{what.capitalize()} {file} is missing or fails its checksum. {REMEDY}")


def find_member(entry: dict[str, Any], source: str, folder: Path, options: dict[str, Any]) -> MemberFiles:
    """Fetch one member of the ensemble in `folder`, and check it against the manifest."""
    name, hub = entry["name"], hub_options(options)
    if "repo" in entry:
        place = download(
            f"member {name} from", entry["repo"], entry["revision"], entry["files"], tqdm_class=_Silent, **hub
        )
    else:
        files = [SHARED, *(f"{MEMBERS}/{name}/{file}" for file in entry["files"])]
        _fetch(f"member {name} from", files, source, folder, options)
        place = inside(folder, f"{MEMBERS}/{name}")
    member = MemberFiles(name, place, entry["files"], **hub)
    member.verify()
    return member


def read_manifest(source: str, options: dict[str, Any]) -> tuple[Path, EnsembleConfig | None]:
    """The folder of `source`, and its checked manifest unless it is a single member."""
    folder = find_folder("the model", source, [CONFIG], options)
    settings = read_json(inside(folder, CONFIG))
    if settings.get("model_type") != TASK:
        return folder, None
    config = EnsembleConfig(**own_settings(EnsembleConfig, settings))
    config.check()
    return folder, config


def find_ensemble(source: str, options: dict[str, Any]) -> tuple[EnsembleConfig, list[MemberFiles], Path | None]:
    """The manifest, the checked members and the folder. A single member is an ensemble of one, with no folder."""
    folder, config = read_manifest(source, options)
    if config is None:
        MemberFiles(source, folder).settings  # noqa: B018  # refuses another kind of model before its download
        member = MemberFiles("member", find_folder("the member", source, MEMBER_FILES, options), **hub_options(options))
        further: dict[str, Any] = {output: {} for output in FURTHER_OUTPUTS if member.settings.get(output)}
        config = EnsembleConfig(
            families={"member": [{"name": member.name, "files": member.listed}]},
            voting={"sample": {"member": 1}, "runs": 1},
            about=member.settings.get("about", {}),
            **further,
        )
        return config, [member], None
    with ThreadPoolExecutor(PARALLEL_MEMBERS) as threads:
        found = threads.map(lambda entry: find_member(entry, source, folder, options), config.entries)
        members = list(tqdm(found, desc="Members", total=len(config.entries), delay=1, leave=False))
    for name, expected in config.weight_files.items():
        _find_weights(name, expected, source, folder, options)
    return config, members, folder
