"""Train the adapter that lies under the adapters of all members."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import nn
from transformers import set_seed

from ..encoders import fastest_dtype
from ..modeling_member import Member, SingleMember
from ..outputs import FURTHER_OUTPUTS
from ..quantisation import has_int8
from ..storage import write_whole
from .adapters import adaptable, freeze_in_int8, trained_adapters
from .examples import Examples, derive_seed
from .fit import fit, lessons
from .recipe import Shared, Stage, TransformerFamily
from .workbench import Workbench


def stage_rows(examples: Examples, stage: Stage) -> np.ndarray:
    rows = examples.rows(stage.data)
    left_out = {"too": False, "instead": examples.column("has_copy"), "no": examples.column("altered")}[stage.copies]
    return rows[~(examples.held_out | left_out)[rows]]


def seen_by_shared(examples: Examples, shared: Shared | None) -> np.ndarray:
    """Which rows can't be out of any member's bag."""
    groups = examples.column("group")
    seen = [groups[stage_rows(examples, stage)] for stage in (shared.stages if shared else [])]
    return np.isin(groups, np.concatenate(seen)) if seen else np.zeros(len(groups), dtype=bool)


def _checkpoint(bench: Workbench, stage: int) -> Path:
    return bench.run.training / f"shared-stage-{stage}.safetensors"


@torch.no_grad()
def start_from_shared_head(bench: Workbench, member: Member) -> None:
    """Make a new member's head answer as the one that the shared adapter was trained under."""
    assert bench.recipe.shared
    stored = load_file(_checkpoint(bench, len(bench.recipe.shared.stages)))
    taught = bench.member_config(_shared_family(bench)).outputs
    own = [taught.index(output) for output in member.config.outputs]
    weight, bias = stored["head.weight"][own], stored["head.bias"][own]
    if isinstance(member.head, nn.Linear):
        member.head.load_state_dict({"weight": weight, "bias": bias})
        return
    hidden, _, last = member.head.children()
    if len(hidden.weight) >= 2 * len(own):  # a logit is its positive part less its negative part
        hidden.weight[: 2 * len(own)], hidden.bias[: 2 * len(own)] = (
            torch.cat([weight, -weight]),
            torch.cat([bias, -bias]),
        )
        last.weight[:, : 2 * len(own)] = torch.cat([torch.eye(len(own)), -torch.eye(len(own))], dim=1)


def _shared_family(bench: Workbench) -> TransformerFamily:
    """It learns every output that a family asks for."""
    families = list(bench.recipe.families.values())
    outputs = {output: any(getattr(family, output) for family in families) for output in FURTHER_OUTPUTS}
    return families[0].model_copy(update={"head": "single", "pooling": "mean", **outputs})


def train_shared(bench: Workbench, shared: Shared) -> None:
    """Run the stages in order on one adapter. Each is saved when it ends, and not repeated."""
    examples, family = bench.examples, _shared_family(bench)
    first = bench.first_layer(family, shared.adapted_layers)
    encoder = bench.pretrained(family)
    set_seed(derive_seed(examples.seed, "shared"))
    member = SingleMember(bench.member_config(family), adaptable(encoder, first, shared.rank))
    # Bfloat16, where the hardware has it, is as fast and rounds less.
    in_int8 = shared.int8 and has_int8(bench.device) and fastest_dtype(bench.device) == torch.float32
    if in_int8:
        freeze_in_int8(member.encoder)
    for number, stage in enumerate(shared.stages, start=1):
        checkpoint = _checkpoint(bench, number)
        if checkpoint.is_file():
            member.load_state_dict(load_file(checkpoint), strict=False)
            continue
        rows = stage_rows(examples, stage)
        windows = bench.window_of(family, rows)
        states = bench.freeze(bench.embedded(encoder, family, torch.int8 if in_int8 else None), first, windows)
        sample = lessons(states, windows, examples.soft_labels[rows], examples.weights[rows])
        seed = derive_seed(examples.seed, "shared", number)
        fit(
            member,
            states,
            sample,
            stage,
            seed=seed,
            title=f"shared stage {number}",
            scratch=bench.run.scratch,
            shuffle=stage.shuffle,
        )
        trained = {name: weights.detach().cpu() for name, weights in member.named_parameters() if weights.requires_grad}
        write_whole(checkpoint, save(trained))
    write_whole(
        bench.shared_file, save({f"encoder.{key}": tensor for key, tensor in trained_adapters(member.encoder).items()})
    )
