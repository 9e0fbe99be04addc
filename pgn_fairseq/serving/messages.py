"""What a request may hold, and what comes back."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model

from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring.units import split_sentences
from pgn_fairseq.serving.limits import Limits
from pgn_fairseq.spec.bounds import flag
from pgn_fairseq.spec.search import USER_SETTINGS, SearchSettings

MAX_SETTING_CHARACTERS = 500  # Of a setting that is a text, such as `prefix`.
MAX_SETTING_ITEMS = 100  # Of one that is a list, such as `ban`.
_ERRORS_SHOWN = 3

Settings = dict[str, Any]


class Output(BaseModel):
    text: str
    score: float | None = Field(description="The natural logarithm of its probability, after the penalties.")


class Result(Output):
    confidence: float | None = Field(description="The ROUGE-L to expect, from 0 to 1; null if not tuned.")
    warnings: list[str]
    truncated: bool = Field(description="Only the start of the text was read.")
    nbest: list[Output] = Field(description="Best first.")


class Results(BaseModel):
    results: list[Result] = Field(description="One for each text, in order.")


class Refusal(BaseModel):
    detail: str


def request_types(limits: Limits) -> tuple[type[BaseModel], type[BaseModel]]:
    """The bodies of /generate and /view. Their settings are the search's own, whatever those become."""
    text = Annotated[str, Field(max_length=limits.max_text_characters)]
    most = {"beam": limits.max_beam} | dict.fromkeys(("min_len", "max_len_b"), limits.max_output_tokens)
    settings: dict[str, Any] = {
        setting.name: (
            _json_type(setting.type) | None,
            Field(None, description=setting.metadata["help"], le=most.get(setting.name)),
        )
        for setting in USER_SETTINGS
    }

    def body(name: str, example: dict[str, Any], **own: Any) -> type[BaseModel]:
        config = ConfigDict(
            extra="forbid", strict=True, allow_inf_nan=False, json_schema_extra={"examples": [example]}
        )
        return create_model(name, __config__=config, **own, **settings)

    example = "Initech has hired Zsófia Nagy away from Globex."
    return (
        body(
            "GenerateRequest",
            {"texts": [example]},
            texts=(list[text], Field(max_length=limits.max_texts)),
            nbest=(int | None, Field(None, description="outputs for each text", le=limits.max_beam)),
        ),
        body("ViewRequest", {"text": example}, text=(text, ...)),
    )


def _json_type(declared: Any) -> Any:
    short_text = Annotated[str, Field(max_length=MAX_SETTING_CHARACTERS)]
    if get_origin(declared) is tuple:
        return Annotated[list[short_text], Field(max_length=MAX_SETTING_ITEMS)]
    # JSON's integers have no bound, but one that is to become a float has.
    return {str: short_text, int: Annotated[int, Field(gt=-(2**63), lt=2**63)]}.get(declared, declared)


def unpack(body: BaseModel, own: SearchSettings, limits: Limits) -> tuple[list[str], Settings]:
    """The texts of either request, and the settings that it gives. `own` are the model's."""
    given = body.model_dump(exclude_none=True)
    texts = given.pop("texts") if "texts" in given else [given.pop("text")]
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
    _check_work(texts, settings, own, limits)
    return texts, settings


def _check_work(texts: Sequence[str], settings: Settings, own: SearchSettings, limits: Limits) -> None:
    """The limits that depend on more than one field."""
    if (characters := sum(map(len, texts))) > limits.max_request_characters:
        raise PgnError(
            f"the texts have {characters:,} characters in all, and the limit is "
            f"{limits.max_request_characters:,}. Send fewer in each request."
        )
    if (step := settings.get("sentences_at_once", own.sentences_at_once)) > 0:
        parts = sum(math.ceil(len(split_sentences(text)) / step) for text in texts)
        if parts > limits.max_parts:
            raise PgnError(
                f"at {step} sentence(s) at once these texts are {parts:,} parts to decode, and the limit is "
                f"{limits.max_parts:,}. Send less in each request."
            )
    # Characters stand in for tokens, so that nothing is tokenized before a request has passed.
    longest = max(map(len, texts), default=0)
    if settings.get("max_len_a", 0) * longest + settings.get("max_len_b", 0) > limits.max_output_tokens:
        raise PgnError(
            f"max_len_a times the {longest:,} characters of the longest text, plus max_len_b, is above the "
            f"limit of {limits.max_output_tokens:,} output tokens. Give max_len_b alone."
        )


def explain(errors: Sequence[Mapping[str, Any]]) -> str:
    """Pydantic's errors in a line. Its own answer repeats the input, which may be huge or not fit JSON."""
    return " ".join(map(_explain, errors[:_ERRORS_SHOWN]))


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']} at character {error['loc'][1]}."
    place = "".join(f"[{part}]" if isinstance(part, int) else part[:50] for part in error["loc"][1:])
    if error["type"] == "extra_forbidden":
        return f"{place} is not a field of this request; /docs lists them."
    if not place:
        return 'the body must be a JSON object, such as {"texts": ["..."]}.'
    return f"{place}: {error['msg']}."


def in_json_names(message: str) -> str:
    """The model's messages name flags, where a client has fields."""
    names = {flag(name): name for name in ("nbest", *(setting.name for setting in USER_SETTINGS))}
    return re.sub(r"--[a-z-]+", lambda found: names.get(found[0], found[0]), message)
