"""What `accelerate launch` decides: the device, the precision, and the processes that share out the members."""

import json
import os
from datetime import timedelta
from typing import Any

import joblib
import torch
import torch.distributed
from accelerate import PartialState
from accelerate.utils import get_cpu_distributed_information, parse_flag_from_env

from ..errors import InputError
from ..members.encoders import fastest_dtype

# With these set, Trainer would average all processes into one model.
LAUNCH_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
# `accelerate launch` always sets this one.
PRECISION_VARIABLE = "ACCELERATE_MIXED_PRECISION"
PRECISIONS = {"no": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PATIENCE = timedelta(days=20)


class Processes:
    """This process's place among the others. They exchange a few messages, and the rest through the run's folder."""

    def __init__(self) -> None:
        # Not from `PartialState`, whose process group would tie the members' Trainers together.
        launch = get_cpu_distributed_information()
        can_meet = "MASTER_ADDR" in os.environ
        self.rank: int = launch.rank if can_meet else 0
        self.count: int = launch.world_size if can_meet else 1
        self._store: Any = None
        self._runs_finished = 0  # an experiment trains several runs, and each has messages of its own
        if self.count > 1:
            self._store = next(torch.distributed.rendezvous("env://", self.rank, self.count, timeout=PATIENCE))[0]
        _keep_one_gpu(launch.local_rank)
        _use_own_cores(launch.local_world_size)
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
    if PRECISION_VARIABLE in os.environ and os.environ.get("OMP_NUM_THREADS") == "1":
        torch.set_num_threads(max(1, joblib.cpu_count(only_physical_cores=True) // local_processes))


def _keep_one_gpu(local_rank: int) -> None:
    """Trainer takes every GPU it can see. Counting them doesn't start CUDA, so this can still hide the rest."""
    if (count := torch.cuda.device_count()) > 1:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
        os.environ["CUDA_VISIBLE_DEVICES"] = visible[local_rank % count]


def training_device() -> torch.device:
    """The device that Trainer will use."""
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU")).device


def training_dtype(device: torch.device, trainer: dict[str, Any]) -> torch.dtype:
    """The precision that a recipe's `[trainer]` asks for, or else the launcher, or else the device's fastest."""
    if named := trainer.keys() & PRECISIONS.keys():
        return next((PRECISIONS[name] for name in named if trainer[name]), torch.float32)
    asked = os.environ.get(PRECISION_VARIABLE)
    if asked and asked not in PRECISIONS:
        raise InputError(f"Members can't train in {asked}. Set --mixed_precision to one of: {', '.join(PRECISIONS)}.")
    return PRECISIONS[asked] if asked else fastest_dtype(device)
