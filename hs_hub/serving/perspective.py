"""Requests and answers in the format of the Perspective API's `comments:analyze`."""

from http import HTTPStatus
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

MAX_COMMENT_BYTES = 20 * 1024
LANGUAGE = "it"
ATTRIBUTES = {"TOXICITY": "toxicity_probability", "IDENTITY_ATTACK": "hate_probability"}
STATUS_NAMES = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}
ERROR_TYPE = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"


class PerspectiveError(Exception):
    """A refusal, with the `errorType` and further details that Perspective gave for it."""

    def __init__(self, message: str, kind: str | None = "INVALID_REQUEST", status: int = 400, **details: Any) -> None:
        super().__init__(message)
        self.status = status if status in STATUS_NAMES else HTTPStatus.BAD_REQUEST.value
        self.details = {"details": [{"@type": ERROR_TYPE, "errorType": kind, **details}]} if kind else {}

    @property
    def body(self) -> dict[str, Any]:
        name = STATUS_NAMES.get(self.status, "INVALID_ARGUMENT")
        return {"error": {"code": self.status, "message": str(self), "status": name, **self.details}}


class _Message(BaseModel):
    """Google's JSON takes a field under either spelling. Those that decide nothing here are ignored."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _Comment(_Message):
    text: Any = ""  # pydantic's own strings refuse half an emoji
    type: Literal["PLAIN_TEXT", "TEXT_TYPE_UNSPECIFIED"] | None = None


class _Attribute(_Message):
    score_type: Literal["PROBABILITY", "SCORE_TYPE_UNSPECIFIED"] | None = None
    score_threshold: float | None = None


class Analysis(_Message):
    """A request."""

    comment: _Comment = _Comment()
    requested_attributes: dict[str, _Attribute | None] = {}
    languages: list[str] | str | None = None
    drop_unsupported_attributes: bool | None = None
    client_token: str | None = None


def _check_comment(text: Any) -> None:
    if text is not None and not isinstance(text, str):
        raise PerspectiveError("Invalid value at 'comment.text': it must be a string.")
    if not text:
        raise PerspectiveError("Comment must be non-empty.", "COMMENT_EMPTY")
    if len(text.encode(errors="replace")) > MAX_COMMENT_BYTES:
        raise PerspectiveError(f"Comment text too long. The limit is {MAX_COMMENT_BYTES:,} bytes.", "COMMENT_TOO_LONG")


def _other_languages(analysis: Analysis, user_agent: str) -> list[str]:
    asked = [analysis.languages] if isinstance(analysis.languages, str) else analysis.languages or []
    if asked == ["en"] and user_agent.startswith("Coral "):  # it names English for any locale it can't map, as Italian
        return []
    return [language for language in asked if language.casefold().replace("_", "-").partition("-")[0] != LANGUAGE]


def read_analysis(payload: Any, user_agent: str, has_toxicity: bool) -> Analysis:
    """The request, with only the attributes that will be scored."""
    try:
        analysis = Analysis.model_validate(payload)
    except ValidationError as error:
        problem = error.errors()[0]
        raise PerspectiveError(f"Invalid value at '{'.'.join(map(str, problem['loc']))}': {problem['msg']}.") from error
    _check_comment(analysis.comment.text)
    if not analysis.requested_attributes:
        raise PerspectiveError("Missing requested_attributes", "NO_REQUESTED_ATTRIBUTES")
    known, others = (
        ATTRIBUTES.keys() - ({"TOXICITY"} if not has_toxicity else set()),
        _other_languages(analysis, user_agent),
    )
    for name in list(analysis.requested_attributes):
        if name in known and not others:
            continue
        if analysis.drop_unsupported_attributes:
            del analysis.requested_attributes[name]
        elif name not in known:
            raise PerspectiveError(f"Unknown requested attribute: {name}")
        else:
            raise PerspectiveError(
                f"Attribute {name} does not support request languages: {', '.join(others)}",
                "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE",
                languageNotSupportedByAttributeError={"requestedLanguages": others, "attribute": name},
            )
    return analysis


def analysis_reply(analysis: Analysis, result: dict[str, Any]) -> dict[str, Any]:
    """From the pipeline's `result`, with details."""
    end, scores = len(analysis.comment.text.encode("utf-16-le", "surrogatepass")) // 2, {}
    for name, asked in analysis.requested_attributes.items():
        score = {"value": result[ATTRIBUTES[name]], "type": "PROBABILITY"}
        if score["value"] >= ((asked and asked.score_threshold) or 0):
            scores[name] = {"spanScores": [{"begin": 0, "end": end, "score": score}], "summaryScore": score}
    token = {"clientToken": analysis.client_token} if analysis.client_token else {}
    return {"attributeScores": scores, "languages": [LANGUAGE], "detectedLanguages": [LANGUAGE], **token}
