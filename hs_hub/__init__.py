"""Italian hate-speech detection. Importing this package registers the `haspeede-ensemble` pipeline."""

from pathlib import Path
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .configuration_ensemble import TASK, EnsembleConfig
from .errors import HsHubError
from .modeling_ensemble import Ensemble
from .modeling_member import MEMBER_CLASSES, MlpMember, SingleMember
from .ngrams import NgramConfig
from .pipeline_ensemble import EnsemblePipeline
from .text import prepare_text
from .tokenization_member import MemberTokenizer

__all__ = ["Ensemble", "EnsemblePipeline", "HsHubError", "MlpMember", "SingleMember", "prepare_text"]
__version__ = "0.2.0"

BUNDLED = Path(__file__).with_name("bundled")


def _publish(*args: Any, **options: Any) -> Any:
    from .publishing.push import push_ensemble

    return push_ensemble(*args, **options)


def _register() -> None:
    AutoConfig.register(TASK, EnsembleConfig, exist_ok=True)
    AutoConfig.register(NgramConfig.model_type, NgramConfig, exist_ok=True)
    AutoModel.register(EnsembleConfig, Ensemble, exist_ok=True)
    for model_type, member in MEMBER_CLASSES.items():
        AutoConfig.register(model_type, member.config_class, exist_ok=True)
        AutoModelForSequenceClassification.register(member.config_class, member, exist_ok=True)
        AutoTokenizer.register(member.config_class, MemberTokenizer, exist_ok=True)
    Ensemble.publish = _publish
    PIPELINE_REGISTRY.register_pipeline(
        TASK, EnsemblePipeline, pt_model=Ensemble, default={"model": (str(BUNDLED), None)}, type="text"
    )


_register()
