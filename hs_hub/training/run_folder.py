"""A run's folder: who holds it, what it was started with, and which members are finished."""

import csv
import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ..errors import HsHubError
from ..files.locks import take_lock
from ..files.writers import escaped
from ..members.outputs import OUTPUTS, TOXICITY
from ..members.storage import (
    CONFIG,
    FORMAT_VERSION,
    MEMBERS,
    check_format,
    checksums,
    json_bytes,
    read_json,
    write_whole,
)
from .examples import Examples

LOGIT_COLUMNS = ("hs_logit", *(f"{output}_logit" for output in OUTPUTS[1:]))
OUT_OF_BAG_COLUMNS = ("row", "source", "id", "hs", "stereotype", *LOGIT_COLUMNS)


def _first_difference(old: Any, new: Any, path: str = "") -> str | None:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return None if old == new or (old in (None, {}) and new in (None, {})) else path
    differences = (_first_difference(old.get(key), new.get(key), f"{path}.{key}".lstrip(".")) for key in old | new)
    return next(filter(None, differences), None)


class RunFolder:
    """Holds the ensemble, and under `training/` what only the run needs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.training = path / "training"
        self.scratch = self.training / "scratch"
        self.checkpoints = self.training / "checkpoints"

    def _lock(self, name: str) -> FileLock:
        refusal = f"Another run is using {self.path}. Wait for it, or choose another --output."
        return take_lock(self.training / name, refusal)

    @contextmanager
    def held(self, rank: int) -> Iterator[None]:
        """Each process holds a lock until it ends, however it ends."""
        if rank == 0:
            if self.path.exists() and not self.training.is_dir() and (self.path.is_file() or any(self.path.iterdir())):
                raise HsHubError(f"{self.path} holds files that no run left there. Choose an empty or new --output.")
            self.training.mkdir(parents=True, exist_ok=True)
        elif not (self.training / "run.json").is_file():
            raise HsHubError(f"Process {rank} can't see {self.path}. Use an --output that all machines share.")
        lock = self._lock(f"process-{rank}.lock")
        try:
            if rank == 0:
                for other in self.training.glob("process-[1-9]*.lock"):
                    self._lock(other.name).release()
            yield
        finally:
            lock.release()

    def started_with(self) -> dict[str, Any]:
        """The identity of the run in the folder. One that failed before it finished anything has none to protect."""
        record = self.training / "run.json"
        has_work = any(self.training.glob("shared*")) or any(self.checkpoints.glob("*/checkpoint-*"))
        if not (record.is_file() and (has_work or (self.path / MEMBERS).exists())):
            return {}
        stored = read_json(record)
        check_format(stored.get("format_version"))
        if stored["format_version"] == 1:  # it left out its default profile
            for kind in ("families", "ngrams"):
                for family in stored["recipe"].get(kind, {}).values():
                    family.setdefault("text_profile", "cased")
        return stored

    def begin(self, identity: dict[str, Any], sizes: dict[str, int]) -> None:
        """Start the run, or check that this is the one that the folder holds."""
        if stored := self.started_with():
            del stored["format_version"]
            if difference := _first_difference(stored, identity):
                raise HsHubError(
                    f"{self.path} holds a run with a different {difference}. "
                    "Repeat that run's command to finish or grow it, or choose another --output."
                )
        elif any(entry != self.training for entry in self.path.iterdir()):
            raise HsHubError(f"{self.path} holds files that no run left there. Choose an empty or new --output.")
        else:
            write_whole(self.training / "run.json", json_bytes({"format_version": FORMAT_VERSION} | identity))
        for family, members in self.finished_ensemble().get("families", {}).items():
            if len(members) > sizes.get(family, 0):
                raise HsHubError(
                    f"{self.path} already has {len(members)} members in {family}, and a run never drops any. "
                    f"Use --members {len(members)} or more, or another --output."
                )
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()

    def finished_ensemble(self) -> dict[str, Any]:
        try:
            return read_json(self.path / CONFIG)
        except HsHubError:
            return {}

    def member(self, name: str) -> Path:
        return self.path / MEMBERS / name

    def record(self, name: str) -> dict[str, Any]:
        return read_json(self.training / f"{name}.json")

    def _out_of_bag(self, name: str) -> Path:
        return self.training / "out-of-bag" / f"{name}.csv"

    def is_finished(self, name: str) -> bool:
        if not ((self.training / f"{name}.json").is_file() and self._out_of_bag(name).is_file()):
            return False
        return bool(self.record(name)["files"] == checksums(self.member(name)))

    def accept(self, name: str, staged: Path, record: dict[str, Any], examples: Examples, logits: np.ndarray) -> None:
        """Move a staged member in. Its record comes last, so a kill leaves it finished or to be done again."""
        table = io.StringIO()
        writer = csv.writer(table, lineterminator="\n")
        writer.writerow(OUT_OF_BAG_COLUMNS)
        for row in np.flatnonzero(~np.isnan(logits[:, 0])):
            origin = (escaped(examples.column(name)[row], False) for name in ("source", "id"))
            writer.writerow(
                [row, *origin, *examples.labels[row, :TOXICITY], *(f"{logit:.4f}" for logit in logits[row])]
            )
        for folder in (self._out_of_bag(name).parent, self.path / MEMBERS):
            folder.mkdir(exist_ok=True)
        write_whole(self._out_of_bag(name), table.getvalue().encode())
        shutil.rmtree(self.member(name), ignore_errors=True)
        staged.rename(self.member(name))
        write_whole(self.training / f"{name}.json", json_bytes(record | {"files": checksums(self.member(name))}))

    def out_of_bag(self, name: str, rows: int) -> np.ndarray:
        """Rows × OUTPUTS; NaN for the rows that the member saw."""
        logits = np.full((rows, len(OUTPUTS)), np.nan)
        with self._out_of_bag(name).open(encoding="utf-8", newline="") as file:
            for line in csv.DictReader(file):
                logits[int(line["row"])] = [float(line.get(column, "nan")) for column in LOGIT_COLUMNS]
        return logits
