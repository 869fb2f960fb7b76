"""Several processes under `accelerate launch`, each training members of its own."""

import json
import os
from datetime import timedelta
from typing import Any

import joblib
import torch
import torch.distributed

from ..members.encoders import best_device

# With these set, Trainer would average all processes into one model.
LAUNCH_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
PATIENCE = timedelta(days=20)


class Processes:
    """This process's place among the others. They exchange a few messages, and the rest through the run's folder."""

    def __init__(self) -> None:
        self.rank, self.count = 0, 1
        self._store: Any = None
        self._runs_finished = 0  # an experiment trains several runs, and each has messages of its own
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            self._store, self.rank, self.count = next(torch.distributed.rendezvous("env://", timeout=PATIENCE))
        _keep_one_gpu(int(os.environ.get("LOCAL_RANK", 0)))
        _use_own_cores(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        for name in LAUNCH_VARIABLES:
            os.environ.pop(name, None)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, message: Any) -> Any:
        """The leader's `message`; the others wait for it."""
        if self._store is None:
            return message
        if self.leads:
            self._store.set(f"hs-hub/{self._runs_finished}/work", json.dumps(message))
        return json.loads(self._store.get(f"hs-hub/{self._runs_finished}/work"))

    def finish(self) -> None:
        """Report this process done; the leader waits for all."""
        if self._store is not None:
            self._store.set(f"hs-hub/{self._runs_finished}/done/{self.rank}", "1")
            if self.leads:
                self._store.wait([f"hs-hub/{self._runs_finished}/done/{rank}" for rank in range(self.count)])
        self._runs_finished += 1


def _use_own_cores(local_processes: int) -> None:
    """Unless told a number, `accelerate launch` gives each process one thread, however many cores lie idle."""
    if "ACCELERATE_MIXED_PRECISION" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1":
        torch.set_num_threads(max(1, joblib.cpu_count(only_physical_cores=True) // local_processes))


def _keep_one_gpu(local_rank: int) -> None:
    """Trainer takes every GPU it can see. Counting them doesn't start CUDA, so this can still hide the rest."""
    if (count := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[local_rank % count]


def training_device() -> torch.device:
    """The device that Trainer will use."""
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true"):
        return torch.device("cpu")
    return best_device()
