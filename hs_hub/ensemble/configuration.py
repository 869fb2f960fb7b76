"""The manifest of an ensemble: its members with their checksums, the vote and the calibration."""

import hashlib
import json
from dataclasses import asdict, field, replace
from typing import Any, Self

from transformers import PreTrainedConfig

from ..errors import HsHubError
from ..members.configuration import LABELS
from ..members.outputs import FURTHER_OUTPUTS
from ..members.storage import (
    COMMIT,
    CONFIG,
    CORRECTION,
    FORMAT_VERSION,
    MEMBER_FILES,
    NAME,
    STUDENT,
    check_format,
    first_line,
    json_bytes,
)
from .calibration import Calibration
from .vote import Vote

TASK = "haspeede-ensemble"
STORED = (
    "model_type",
    "format_version",
    "families",
    "voting",
    "hate",
    *FURTHER_OUTPUTS,
    "student",
    "correction",
    "about",
)
REMOTE_CODE = {
    "auto_map": {
        "AutoConfig": "configuration_ensemble.EnsembleConfig",
        "AutoModel": "modeling_ensemble.Ensemble",
        "AutoModelForSequenceClassification": "modeling_ensemble.Ensemble",
    },
    "custom_pipelines": {TASK: {"impl": "pipeline_ensemble.EnsemblePipeline", "pt": ["AutoModel"]}},
}


class _InstalledTask(dict[str, Any]):
    """Lets `pipeline()` infer the task, yet take its code from this package and not from the repository."""

    def __contains__(self, task: object) -> bool:
        return False


def _check_entry(entry: dict[str, Any]) -> None:
    if not NAME.fullmatch(entry["name"]):
        raise ValueError(f"{entry['name']!r} can't name a member")
    if CONFIG not in entry["files"] or not entry["files"].keys() <= set(MEMBER_FILES):
        raise ValueError(f"member {entry['name']} lists files that no member has, or no {CONFIG}")
    if "repo" in entry and not COMMIT.fullmatch(entry["revision"]):
        raise ValueError(f"member {entry['name']} is not pinned to a commit")


class EnsembleConfig(PreTrainedConfig):
    """All that decides an ensemble's results, apart from what lies in its members.

    Attributes:
        families: Each family's members: a `name`, its `files` with their SHA-256, and for one that lies in a
            repository of its own, `repo` and `revision`.
        voting: The fields of a `Vote`.
        hate: The fields of Task A's `Calibration`.
        stereotype: The same for Task B, or `None` without that output.
        toxicity: Likewise for insults and threats against anyone.
        targets: Likewise, one for all the groups that hate may attack.
        student: For `fast`, or `None`: its file's `checksum`, the `fingerprint` of its `teacher`, the `host` member
            whose tokens it reads, any `encoder` of its own, the `strictness` of its early exits and of its last,
            whether the ensemble `bears_int8`, and whether it then runs `full_in_int8`.
        correction: What `adapt` taught, or `None`: its file's `checksum`, and any `host` member whose vectors it reads.
        about: The recipe's name, the licence, the data's credits and the measured results.
    """

    model_type = TASK

    format_version: int = FORMAT_VERSION
    families: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    voting: dict[str, Any] = field(default_factory=dict)
    hate: dict[str, float] = field(default_factory=dict)
    stereotype: dict[str, float] | None = None
    toxicity: dict[str, float] | None = None
    targets: dict[str, float] | None = None
    student: dict[str, Any] | None = None
    correction: dict[str, Any] | None = None
    about: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self, **kwargs: Any) -> None:
        check_format(self.format_version)
        self.id2label, self.label2id = dict(enumerate(LABELS)), {label: at for at, label in enumerate(LABELS)}
        super().__post_init__(**kwargs)
        if not __name__.startswith("transformers_modules"):
            self.custom_pipelines = _InstalledTask({TASK: {}})

    def check(self) -> None:
        """Refuse a manifest that is damaged, or that names anything but members."""
        try:
            for entry in self.entries:
                _check_entry(entry)
            if len({entry["name"] for entry in self.entries}) < len(self.entries):
                raise ValueError("two members have the same name")
            self.vote.check(self.sizes)
            for calibration in (self.hate, *(getattr(self, output) or {} for output in FURTHER_OUTPUTS)):
                Calibration(**{key: float(value) for key, value in calibration.items()})
            if self.student and not {"checksum", "teacher", "host"} <= self.student.keys():
                raise ValueError("the student lacks its checksum, teacher or host")
            if (encoder := (self.student or {}).get("encoder")) and not COMMIT.fullmatch(encoder["revision"]):
                raise ValueError("the student's encoder is not pinned to a commit")
            names = [entry["name"] for entry in self.entries]
            if self.taught_student and self.taught_student["host"] not in names:
                raise ValueError("the student's host is no member")
            if self.correction and ("checksum" not in self.correction or self.correction["host"] not in (None, *names)):
                raise ValueError("the correction lacks its checksum, or its host is no member")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise HsHubError(
                f"The ensemble's {CONFIG} is not valid ({first_line(error)}). Restore it from a copy."
            ) from error

    @property
    def entries(self) -> list[dict[str, Any]]:
        """The members, in the order of their columns."""
        return [entry for members in self.families.values() for entry in members]

    @property
    def sizes(self) -> dict[str, int]:
        return {family: len(members) for family, members in self.families.items()}

    @property
    def vote(self) -> Vote:
        return Vote(**self.voting)

    @property
    def calibration(self) -> Calibration:
        return Calibration(**self.hate)

    @property
    def threshold(self) -> float:
        return self.calibration.threshold

    @property
    def weight_files(self) -> dict[str, str]:
        """The checksums of the weights that belong to no member."""
        entries = {STUDENT: self.student, CORRECTION: self.correction}
        return {name: entry["checksum"] for name, entry in entries.items() if entry}

    @property
    def places(self) -> dict[str, dict[str, str]]:
        """Where the members lie that have a repository of their own."""
        return {one["name"]: {key: one[key] for key in ("repo", "revision")} for one in self.entries if "repo" in one}

    def without_results(self, **changes: Any) -> Self:
        """With a changed vote or threshold, which outdates what was measured."""
        about = {key: value for key, value in self.about.items() if key != "tests"} | {"out_of_bag": None}
        return replace(self, about=about, **changes)

    def fingerprint(self) -> str:
        """Changes with the members, the vote and the correction, which decide the margins."""
        members = [(entry["name"], entry["files"]) for entry in self.entries]
        deciding = [members, self.sizes, asdict(self.vote), *filter(None, [self.correction])]
        return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()

    @property
    def taught_student(self) -> dict[str, Any] | None:
        """The student's entry, unless the margins have changed since it was taught."""
        return self.student if self.student and self.student["teacher"] == self.fingerprint() else None

    def manifest(self, places: dict[str, dict[str, str]] | None = None) -> bytes:
        """The config as stored: with members in its own folder, or in the repositories that `places` gives."""
        families = {
            family: [
                {"name": entry["name"], "files": entry["files"], **(places or {}).get(entry["name"], {})}
                for entry in members
            ]
            for family, members in self.families.items()
        }
        stored = {key: getattr(self, key) for key in STORED}
        return json_bytes(stored | {"format_version": FORMAT_VERSION, "families": families} | REMOTE_CODE)
