"""An ensemble as Transformers sees it: a manifest, and members that have been found and checked."""

import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar

import torch
from huggingface_hub.utils.tqdm import tqdm
from transformers import PreTrainedModel

from .configuration_ensemble import TASK, EnsembleConfig
from .errors import HsHubError
from .member_files import REMEDY, MemberFiles
from .outputs import FURTHER_OUTPUTS
from .remote_code import copy_code, ensemble_code, member_code
from .storage import (
    CONFIG,
    MEMBER_FILES,
    MEMBERS,
    SEEN,
    SHARED,
    STUDENT,
    checksum,
    download,
    find_folder,
    first_line,
    hub_options,
    inside,
    new_folder,
    own_settings,
    read_json,
)

PARALLEL_MEMBERS = 8
COMMIT_MESSAGE = "Publish with hs_hub"


class _Silent(tqdm):
    """One bar counts the members; ninety more would bury it."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})


def _fetch(what: str, files: list[str], source: str, folder: Path, options: dict[str, Any]) -> None:
    """Add files to the folder of an ensemble that lies on the Hub."""
    if not Path(source).is_dir():
        # The snapshot's folder is named for its commit, so a push in the meantime changes nothing.
        find_folder(what, source, files, options | {"revision": folder.parts[folder.parts.index("snapshots") + 1]})


def _find_student(entry: dict[str, Any], source: str, folder: Path, options: dict[str, Any]) -> None:
    _fetch("the student from", [STUDENT], source, folder, options)
    file = inside(folder, STUDENT)
    if not file.is_file() or checksum(file) != entry["checksum"]:
        raise HsHubError(f"The student {file} is missing or fails its checksum. {REMEDY}")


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


class Ensemble(PreTrainedModel):
    """The stored ensemble. A `Judge` puts its members in memory, at the precision that a pipeline asks for."""

    config: EnsembleConfig
    config_class = EnsembleConfig
    # Set by the package: a copy of this file on the Hub travels without the publishing code.
    publish: ClassVar[Callable[..., Any] | None] = None

    def __init__(self, config: EnsembleConfig, members: list[MemberFiles], folder: Path | None = None) -> None:
        super().__init__(config)
        self.members = members
        self.folder = folder
        self.anchor = torch.nn.Parameter(torch.zeros(()), requires_grad=False)  # pipelines read the device from one
        self.post_init()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *_: Any, **options: Any) -> Any:
        """Load an ensemble, or a single member as an ensemble of one, from a folder or the Hub."""
        source = str(pretrained_model_name_or_path)
        try:
            return cls._load(source, options)
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            # On these, `pipeline()` would go on to try whatever stock class the config names.
            raise HsHubError(f"Can't load {source} ({first_line(error)}). Check its files.") from error

    @classmethod
    def _load(cls, source: str, options: dict[str, Any]) -> "Ensemble":
        folder, config = read_manifest(source, options)
        if config is None:
            MemberFiles(source, folder).settings  # noqa: B018  # refuses another kind of model before its download
            member = MemberFiles(
                "member", find_folder("the member", source, MEMBER_FILES, options), **hub_options(options)
            )
            config = EnsembleConfig(
                families={"member": [{"name": member.name, "files": member.listed}]},
                voting={"sample": {"member": 1}, "runs": 1},
                **{output: {} if member.settings.get(output) else None for output in FURTHER_OUTPUTS},
                about=member.settings.get("about", {}),
            )
            return cls(config, [member])
        with ThreadPoolExecutor(PARALLEL_MEMBERS) as threads:
            found = threads.map(lambda entry: find_member(entry, source, folder, options), config.entries)
            members = list(tqdm(found, desc="Members", total=len(config.entries), delay=1, leave=False))
        if config.student:
            _find_student(config.student, source, folder, options)
        return cls(config, members, folder)

    @property
    def seen_file(self) -> Path | None:
        """The hashes of the training texts, where they came with the ensemble."""
        return inside(self.folder, SEEN) if self.folder and (self.folder / SEEN).is_file() else None

    @property
    def student_file(self) -> Path | None:
        return inside(self.folder, STUDENT) if self.folder and self.config.student else None

    def save_pretrained(self, save_directory: str | os.PathLike[str], *_: Any, code: bool = True, **__: Any) -> None:
        """Write the ensemble and its members into a new or empty folder.

        With `code`, each member's folder stands alone, even for users without the package. Without it, there are no
        Python files, and an adapter that members share is stored once.
        """
        adapters = {member.listed[SHARED]: member.path(SHARED) for member in self.members if SHARED in member.listed}
        common = next(iter(adapters.values())) if len(adapters) == 1 and not code else None
        with new_folder(Path(save_directory)) as folder:
            for member in self.members:
                member.copy_to(folder / MEMBERS / member.name, with_shared=not common)
                copy_code(member_code() if code and not member.is_ngram else [], folder / MEMBERS / member.name)
            copy_code(ensemble_code() if code else [], folder)
            for file in filter(None, (self.seen_file, self.student_file, common)):
                shutil.copyfile(file, folder / file.name)
            (folder / CONFIG).write_bytes(self.config.manifest())

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        private: bool | None = None,
        token: str | None = None,
        allow_training_texts: bool = False,
        commit_message: str = COMMIT_MESSAGE,
    ) -> Any:
        """Publish the ensemble and its members, privately unless `private=False`."""
        publish = type(self).publish
        if publish is None:
            raise HsHubError("Publishing needs the hs_hub package. Install it, import it, and load the model again.")
        choices = {"token": token, "allow_training_texts": allow_training_texts, "message": commit_message}
        return publish(self, repo_id, public=private is False, **choices)
