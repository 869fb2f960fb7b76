"""One call of `Trainer`, over hidden states that may have been computed beforehand."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from torch import Tensor, nn
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments

from ..encoders import fastest_dtype
from ..errors import HsHubError
from ..modeling_member import Member, masked_loss
from ..states import States
from ..units import progress
from .adapters import set_dropout
from .recipe import Schedule


class _Progress(TrainerCallback):
    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar = progress(None, self.title, state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


class _Pupil(nn.Module):
    """A member as Trainer sees it: windows in, loss out."""

    def __init__(self, member: Member, states: States, title: str) -> None:
        super().__init__()
        self.member = member
        self.states = states
        self.title = title
        self.precision = fastest_dtype(states.device)

    def forward(self, window: list[int], target: Tensor, weight: Tensor) -> dict[str, Tensor]:
        with torch.autocast(self.states.device.type, torch.bfloat16, enabled=self.precision == torch.bfloat16):
            logits = self.member.classify(self.states.take(window), self.states.layer)
        outputs = self.member.config.outputs
        loss = masked_loss(logits, target[:, outputs], weight[:, outputs])
        if not loss.isfinite():
            raise HsHubError(f"The loss of {self.title} is not finite. Lower learning_rate in the recipe.")
        return {"loss": loss}


def _collate(rows: list[dict[str, Any]]) -> dict[str, Any]:
    tensors = {name: torch.tensor([row[name] for row in rows]) for name in ("target", "weight")}
    return {"window": [row["window"] for row in rows], **tensors}


def lessons(states: States, windows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Dataset:
    """What `fit` trains on: for each row a window, and a target and a weight for each output."""
    lengths = [len(states.windows.ids[window]) for window in windows]
    return Dataset.from_dict({"window": windows, "length": lengths, "target": targets, "weight": weights})


def fit(
    member: Member,
    states: States,
    sample: Dataset,
    schedule: Schedule,
    *,
    seed: int,
    title: str,
    scratch: Path,
    shuffle: bool = False,
) -> None:
    """Train `member` in place. Batches hold texts of like length, unless `shuffle` asks for plain random ones."""
    set_dropout(member.encoder, schedule.dropout)
    arguments = TrainingArguments(
        output_dir=str(scratch),
        num_train_epochs=schedule.epochs,
        per_device_train_batch_size=schedule.batch_size,
        learning_rate=schedule.learning_rate,
        warmup_steps=schedule.warmup,
        weight_decay=0.0,
        optim="adamw_torch_fused",
        train_sampling_strategy="random" if shuffle else "group_by_length",
        seed=seed,
        use_cpu=states.device.type == "cpu",
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    pupil = _Pupil(member, states, title)
    trainer = Trainer(pupil, arguments, _collate, sample, callbacks=[_Progress(title)])
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    member.eval()
