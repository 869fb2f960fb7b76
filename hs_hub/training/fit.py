"""One call of `Trainer` on a member, from hidden states that may have been computed beforehand."""

import shutil
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from safetensors.torch import save_file
from transformers import PrinterCallback, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer import TRAINER_STATE_NAME

from ..errors import HsHubError, InputError
from ..members.encoders import quietly
from ..members.hidden_states import Frozen, States
from ..members.modeling import Member
from ..members.storage import WEIGHTS, first_line
from ..progress import progress
from .adapters import set_dropout
from .context import TrainingContext
from .recipe import Schedule

CHECKPOINT_SECONDS = 300


class _Progress(TrainerCallback):
    """Shows a bar, and asks for a checkpoint by the clock, since steps take very different times."""

    def __init__(self, title: str) -> None:
        self.title = title

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar, self.saved = progress(None, self.title, state.max_steps, initial=state.global_step), time.monotonic()

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Batches by length are drawn from the global generator, and a resumed epoch must draw the same ones.
        torch.manual_seed(args.seed + int(state.epoch))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()
        if time.monotonic() - self.saved >= CHECKPOINT_SECONDS:
            control.should_save, self.saved = True, time.monotonic()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


class _MemberTrainer(Trainer):
    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """A checkpoint needs only what training changes."""
        assert output_dir and self.model
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        save_file(trained_weights(self.model), Path(output_dir, WEIGHTS), {"format": "pt"})

    def training_step(self, *arguments: Any, **options: Any) -> Any:
        loss = super().training_step(*arguments, **options)
        if not loss.isfinite():
            raise HsHubError(f"The loss of {self.args.run_name} is not finite. Lower learning_rate in the recipe.")
        return loss


def trained_weights(member: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {name: weights.detach().cpu() for name, weights in member.named_parameters() if weights.requires_grad}


class _Collator:
    """From rows of `TrainingContext.dataset` to the arguments of a member's forward."""

    def __init__(self, states: States, outputs: list[int]) -> None:
        self.states = states
        self.outputs = outputs

    def __call__(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        windows = [row["window"] for row in rows]
        input_ids, mask = self.states.windows.padded(windows, self.states.device)
        labels, weights = (
            torch.tensor([row[name] for row in rows])[:, self.outputs] for name in ("labels", "loss_weights")
        )
        return {
            "input_ids": input_ids,
            "attention_mask": mask,
            "labels": labels,
            "loss_weights": weights * torch.tensor([[row.get("draws", 1.0)] for row in rows]),
            "start_layer": self.states.layer,
            "layer_input": self.states.take(windows).hidden if isinstance(self.states, Frozen) else None,
        }


def _arguments(context: TrainingContext, schedule: Schedule, **settings: Any) -> TrainingArguments:
    ours: dict[str, Any] = {
        "num_train_epochs": schedule.epochs,
        "per_device_train_batch_size": schedule.batch_size,
        "per_device_eval_batch_size": schedule.batch_size,
        "learning_rate": schedule.learning_rate,
        "warmup_steps": schedule.warmup,
        "weight_decay": 0.0,
        "optim": "adamw_torch_fused",
        "use_cpu": context.device.type == "cpu",
        "bf16": context.dtype == torch.bfloat16,
        "fp16": context.dtype == torch.float16,
        "dataloader_pin_memory": False,
        "remove_unused_columns": False,
        "prediction_loss_only": True,
        "save_strategy": "no",
        "save_total_limit": 1,
        "logging_strategy": "steps" if context.recipe.trainer.get("report_to") else "no",
        "logging_steps": 20,
        "report_to": "none",
        "disable_tqdm": True,
    }
    try:
        arguments = TrainingArguments(**ours | settings | context.recipe.trainer)
    except (TypeError, ValueError) as error:
        raise InputError(f"The recipe's [trainer] won't do: {first_line(error)}.") from error
    if context.dtype == torch.float32:  # `bf16 = false` alone would leave the launcher's choice in force
        arguments.mixed_precision = "no"
    arguments._n_gpu = min(arguments.n_gpu, 1)  # with more in sight, Trainer would wrap the member in DataParallel
    return arguments


def fit(
    context: TrainingContext,
    member: Member,
    states: States,
    datasets: tuple[Dataset, Dataset],
    schedule: Schedule,
    *,
    seed: int,
    title: str,
    shuffle: bool = False,
) -> None:
    """Train `member` in place on the first of `datasets`, going on from its last checkpoint if it has one.

    Batches hold texts of like length, unless `shuffle` asks for plain random ones. The second data set has rows that
    the member never sees, for a recipe that asks `Trainer` to evaluate.
    """
    set_dropout(member.encoder, schedule.dropout)
    folder, sampling = context.run.checkpoints / f"{title}-{seed}", "random" if shuffle else "group_by_length"
    arguments = _arguments(
        context, schedule, output_dir=str(folder), run_name=title, seed=seed, train_sampling_strategy=sampling
    )
    callbacks = [_Progress(title), *context.callbacks]
    trainer = _MemberTrainer(
        member, arguments, _Collator(states, member.config.outputs), *datasets, callbacks=callbacks
    )
    trainer.remove_callback(PrinterCallback)
    # Trainer writes its state last, so a checkpoint that has one is whole.
    whole = [state.parent for state in folder.glob(f"checkpoint-*/{TRAINER_STATE_NAME}") if state.stat().st_size]
    latest = max(whole, key=lambda checkpoint: int(checkpoint.name.partition("-")[2]), default=None)
    try:
        with quietly() if latest else nullcontext():  # it would list the frozen weights as missing
            trainer.train(resume_from_checkpoint=str(latest) if latest else None)
    except HsHubError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)
    member.eval()
