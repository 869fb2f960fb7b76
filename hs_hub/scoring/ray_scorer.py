"""Score blocks of texts on the workers of a Ray cluster. Reading, the journal and writing stay in this process."""

import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..ensemble.files import BUNDLED
from ..ensemble.modeling import Ensemble, blocks
from ..errors import HsHubError
from ..members.storage import first_line
from .columns import Results, score_texts

TASK_TEXTS = 256
# Workers load the model anew for each block, so a block is large; it is also the most that a killed job loses.
BLOCK_ROWS_A_WORKER = 20_000


class _Worker:
    def __init__(self, model: str | None, manifest: bytes, mode: str, device: str, extras: Sequence[str]) -> None:
        ensemble = Ensemble.from_pretrained(model or BUNDLED)
        if ensemble.config.manifest() != manifest:
            raise HsHubError("A worker has another model under the same name. Give all machines the same one.")
        self.ensemble, self.extras = ensemble.with_settings(mode).to(device).load(), extras

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, Any]:
        results = [json.dumps(score_texts(self.ensemble, self.extras, json.loads(texts))) for texts in batch["texts"]]
        return {"number": batch["number"], "results": results}


class RayScorer:
    """Ray restarts a worker that dies, and gives its texts out again."""

    def __init__(
        self,
        address: str,
        workers: int | None,
        device: str | None,
        ensemble: Ensemble,
        model: str,
        mode: str,
        extras: Sequence[str],
    ) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray.data
        except ImportError as error:
            raise HsHubError('--ray needs Ray. In the project\'s folder, run: pip install ".[ray]"') from error
        own_cluster: dict[str, Any] = (
            {"include_dashboard": False, "_node_ip_address": "127.0.0.1"} if address == "local" else {}
        )
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own_cluster)
        except (ConnectionError, ValueError) as error:
            raise HsHubError(
                f"Can't reach Ray at {address} ({first_line(error)}). Check it, or use --ray local."
            ) from error
        ray.data.DataContext.get_current().enable_progress_bars = False
        resources = ray.cluster_resources()
        is_apple = address == "local" and torch.backends.mps.is_available()  # Ray counts its GPU, which has no CUDA
        self.device = device or ("cuda" if resources.get("GPU") and not is_apple else "cpu")
        available = int(resources.get("CPU" if self.device == "cpu" else "GPU", 0))
        self.workers = workers or available
        if not 0 < self.workers <= available:
            raise HsHubError(
                f"The cluster has room for {available} {self.device} workers. Lower --workers, or change --device."
            )
        shared_name = None if model == str(BUNDLED) else str(Path(model).absolute()) if Path(model).is_dir() else model
        self.arguments = shared_name, ensemble.config.manifest(), mode, self.device, extras
        self.block_rows = BLOCK_ROWS_A_WORKER * self.workers

    def __call__(self, texts: list[str]) -> Results:
        import ray.data

        # As JSON, since Arrow can't hold half an emoji.
        tasks = [
            {"number": number, "texts": json.dumps(block)} for number, block in enumerate(blocks(texts, TASK_TEXTS))
        ]
        scored = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
            _Worker,
            batch_size=1,
            fn_constructor_args=self.arguments,
            compute=ray.data.ActorPoolStrategy(size=min(self.workers, len(tasks))),
            num_cpus=1 if self.device == "cpu" else 0,
            num_gpus=0 if self.device == "cpu" else 1,
        )
        try:
            done = sorted(scored.take_all(), key=lambda task: task["number"])
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1]
            raise HsHubError(
                f"The Ray workers failed ({reason}). Each needs hs_hub and access to the model."
            ) from error
        return [result for task in done for result in json.loads(task["results"])]
