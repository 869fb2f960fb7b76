"""Train the adapter that lies under the adapters of all members."""

import numpy as np
from safetensors.torch import load_file, save
from transformers import set_seed

from ..modeling_member import SingleMember
from ..storage import write_whole
from .adapters import adaptable, trained_adapters
from .examples import Examples, derive_seed
from .fit import fit, lessons
from .recipe import Schedule, Shared
from .workbench import Workbench


def stage_rows(examples: Examples, stage: Schedule) -> np.ndarray:
    rows = examples.rows(stage.data)
    return rows[~examples.held_out[rows]]


def seen_by_shared(examples: Examples, shared: Shared | None) -> np.ndarray:
    """Which rows can't be out of any member's bag."""
    groups = examples.column("group")
    seen = [groups[stage_rows(examples, stage)] for stage in (shared.stages if shared else [])]
    return np.isin(groups, np.concatenate(seen)) if seen else np.zeros(len(groups), dtype=bool)


def train_shared(bench: Workbench, shared: Shared) -> None:
    """Run the stages in order on one adapter. Each is saved when it ends, and not repeated."""
    examples = bench.examples
    family = next(iter(bench.recipe.families.values())).model_copy(update={"head": "single", "pooling": "mean"})
    first = bench.first_layer(family, shared.adapted_layers)
    encoder = bench.pretrained(family)
    set_seed(derive_seed(examples.seed, "shared"))
    member = SingleMember(bench.member_config(family), adaptable(encoder, first, shared.rank))
    for number, stage in enumerate(shared.stages, start=1):
        checkpoint = bench.run.training / f"shared-stage-{number}.safetensors"
        if checkpoint.is_file():
            member.load_state_dict(load_file(checkpoint), strict=False)
            continue
        rows = stage_rows(examples, stage)
        windows = bench.window_of(family, rows)
        states = bench.freeze(bench.embedded(encoder, family), first, windows)
        sample = lessons(states, windows, examples.labels[rows], examples.weights[rows])
        seed = derive_seed(examples.seed, "shared", number)
        fit(member, states, sample, stage, seed=seed, title=f"shared stage {number}", scratch=bench.run.scratch)
        trained = {name: weights.detach().cpu() for name, weights in member.named_parameters() if weights.requires_grad}
        write_whole(checkpoint, save(trained))
    write_whole(
        bench.shared_file, save({f"encoder.{key}": tensor for key, tensor in trained_adapters(member.encoder).items()})
    )
