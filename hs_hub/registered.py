"""The package's public names. Importing them registers the pipeline and the models with Transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer
from transformers.pipelines import PIPELINE_REGISTRY

from .ensemble.configuration import TASK, EnsembleConfig
from .ensemble.files import BUNDLED
from .ensemble.tokenization import EnsembleTokenizer
from .errors import HsHubError
from .hub.modeling import Ensemble
from .members.modeling import MEMBER_CLASSES, MlpMember, SingleMember
from .members.ngrams import NgramConfig
from .members.tokenization import MemberTokenizer
from .pipeline import EnsemblePipeline
from .text.profiles import prepare_text

__all__ = [
    "BUNDLED",
    "TASK",
    "Ensemble",
    "EnsembleConfig",
    "EnsemblePipeline",
    "HsHubError",
    "MemberTokenizer",
    "MlpMember",
    "SingleMember",
    "prepare_text",
]


def _register() -> None:
    AutoConfig.register(NgramConfig.model_type, NgramConfig, exist_ok=True)
    AutoModel.register(EnsembleConfig, Ensemble, exist_ok=True)
    tokenizers = {Ensemble: EnsembleTokenizer} | dict.fromkeys(MEMBER_CLASSES.values(), MemberTokenizer)
    for model, tokenizer in tokenizers.items():
        AutoConfig.register(model.config_class.model_type, model.config_class, exist_ok=True)
        AutoModelForSequenceClassification.register(model.config_class, model, exist_ok=True)
        AutoTokenizer.register(model.config_class, tokenizer, exist_ok=True)
    PIPELINE_REGISTRY.register_pipeline(
        TASK, EnsemblePipeline, pt_model=Ensemble, default={"model": (str(BUNDLED), None)}, type="text"
    )


_register()
