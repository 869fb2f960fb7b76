"""What a run is about to do."""

import shutil

from humanize import naturalsize

from ..errors import HsHubError
from .context import TrainingContext
from .corpora import Corpora
from .distil import texts_to_distil
from .recipe import Recipe

# Bytes of a layer, in units of its width squared: twelve float32 weights.
LAYER_BYTES = 48


def _family_line(recipe: Recipe, name: str) -> str:
    if name in recipe.ngrams:
        return f"{recipe.ngrams[name].model} on n-grams"
    family = recipe.families[name]
    trained = {None: "fully fine-tuned", 0: "no layers of its own"}.get(
        family.adapted_layers, f"adapters on the upper {family.adapted_layers} layers"
    )
    return f"{family.encoder}, {trained}, {family.head} head, {family.epochs:g} epochs"


def _bytes_needed(context: TrainingContext, pending: dict[str, int]) -> int:
    """For the fully fine-tuned members, beside which all else is small."""
    total = 0
    for name, family in context.recipe.families.items():
        if family.adapted_layers is None:
            settings = context.base(family).settings
            width, layers = settings["hidden_size"], settings["num_hidden_layers"]
            total += pending[name] * width * (LAYER_BYTES * width * layers + 4 * settings["vocab_size"])
    return total


def check_room(context: TrainingContext, pending: dict[str, int]) -> None:
    path = context.run.path
    free = shutil.disk_usage(next(folder for folder in (path, *path.absolute().parents) if folder.exists())).free
    if _bytes_needed(context, pending) > free:
        raise HsHubError(
            f"{path} has only {naturalsize(free)} free. Make room, or use fewer --members or another --output."
        )


def describe(context: TrainingContext, corpora: Corpora, pending: dict[str, int], processes: int) -> str:
    """`pending` is the number of members still to train in each family."""
    recipe, device = context.recipe, context.device
    lines = [f"Plan for recipe {recipe.name}, into {context.run.path}"]
    lines += [
        f"  data {corpus}: {table.name} ({table.reading}), {len(table.texts):,} texts; {table.mapping}"
        for corpus, tables in corpora.tables.items()
        for table in tables
    ]
    if shared := recipe.shared:
        lines.append(f"  shared adapter: the upper {shared.adapted_layers} layers, {len(shared.stages)} stages")
    lines += [
        f"  family {name}: {count} members, {pending[name]} to train; {_family_line(recipe, name)}"
        for name, count in recipe.sizes.items()
    ]
    if texts := texts_to_distil(context, pending):
        lines.append(f"  student for mode fast: {texts:,} texts, once the members are finished")
    precision = str(context.dtype).removeprefix("torch.")
    lines.append(f"  device: {device.type}, {precision}, in {processes} process{'es' * (processes > 1)}")
    if needed := _bytes_needed(context, pending):
        lines.append(f"  disk: about {naturalsize(needed)}")
        if device.type == "cpu":
            lines.append("Fine-tuning whole encoders is slow without a GPU. `--recipe quick` is made for a laptop.")
    return "\n".join(lines)
