"""What a request may hold, within which limits, and what comes back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, get_origin

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, TypeAdapter, create_model, model_validator

from pgn_fairseq.decoding.input_reader import TextOrFields
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.flags import flag, require
from pgn_fairseq.settings.search import SEARCH_FLAGS


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = field(default=2_000_000, metadata={"help": "size of a request's body"})
    max_texts: int = field(default=64, metadata={"help": "texts in a request"})
    max_text_characters: int = field(default=20_000, metadata={"help": "length of one text"})
    max_request_characters: int = field(default=200_000, metadata={"help": "length of all a request's texts"})
    max_parts: int = field(default=512, metadata={"help": "parts that sentences_at_once cuts a request into"})
    max_beam: int = field(default=16, metadata={"help": "beam and nbest that a request may ask for"})
    max_output_tokens: int = field(default=512, metadata={"help": "output length that a request may ask for"})
    max_requests: int = field(default=128, metadata={"help": "requests in flight; one more gets a 503"})
    max_wait_seconds: int = field(
        default=30,
        metadata={"help": "wait for a client, for a first turn, and for the requests in flight at a stop"},
    )

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            require(name, value, 1)


MAX_SETTING_CHARACTERS = 500  # This limits a setting that is a text, such as `prefix`.
MAX_SETTING_ITEMS = 100  # This limits a setting that is a list, such as `ban`.
_MOST_FIELDS = 200
_ERRORS_SHOWN = 3


class OutputMessage(BaseModel):
    text: str
    score: float | None = Field(description="The natural logarithm of its probability, after the penalties.")


class ResultMessage(OutputMessage):
    confidence: float | None = Field(
        description="From 0 to 1: for an exact job the chance of being right, and else the ROUGE-L to "
        "expect. Null where it cannot be told."
    )
    warnings: list[str]
    truncated: bool = Field(description="The text is longer than the model reads.")
    nbest: list[OutputMessage] = Field(description="Best first.")


class Results(BaseModel):
    results: list[ResultMessage] = Field(description="One for each text, in order.")


class Refusal(BaseModel):
    detail: str


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_a_flood_of_fields(cls, body: Any) -> Any:
        """Pydantic would describe each unknown field, and all other requests would wait meanwhile."""
        if isinstance(body, dict) and len(body) > _MOST_FIELDS:
            raise PgnError(f"the body has {len(body):,} fields. /docs lists those of this request.")
        return body


def characters(given: TextOrFields) -> int:
    """The length of an input. If it has several fields, their lengths are added."""
    return len(given) if isinstance(given, str) else sum(len(text or "") for text in given.values())


def input_type(source_fields: Sequence[str], most_characters: int) -> Any:
    """The type of one input: a text or, with `source_fields`, an object. The model reports missing fields."""
    # With a bound, pydantic also refuses half a surrogate pair.
    text: Any = Annotated[str, Field(max_length=most_characters)]
    if not source_fields:
        return text
    by_field: Any = dict[str, text | None]
    text_adapter: TypeAdapter[str] = TypeAdapter(text)
    fields_adapter = TypeAdapter(by_field, config=ConfigDict(coerce_numbers_to_str=True))

    # A union would report each fault twice, once for the form that the client did not mean.
    def validate(given: object) -> TextOrFields:
        if not isinstance(given, dict):
            return text_adapter.validate_python(given)
        if len(given) > _MOST_FIELDS:
            raise PgnError(f"a text has {len(given):,} fields. This model reads {', '.join(source_fields)}.")
        texts = fields_adapter.validate_python(given)
        if characters(texts) > most_characters:
            raise PgnError(
                f"the fields of a text have {characters(texts):,} characters together, and the limit is "
                f"{most_characters:,}. Shorten them."
            )
        return texts

    return Annotated[Any, PlainValidator(validate, json_schema_input_type=text | by_field)]


def view_request_type(text: Any) -> type[BaseModel]:
    """The body of /view, which the page at / sends. `text` is a type from `input_type`."""
    return create_model("ViewRequest", __base__=_Body, text=(text, ...))


def generate_request_type(
    limits: Limits, source_fields: Sequence[str], sample: TextOrFields
) -> type[BaseModel]:
    """The body of /generate. It has a field for each search setting in `SEARCH_FLAGS`."""
    upper_limits = {
        "beam": limits.max_beam,
        "min_len": limits.max_output_tokens,
        "max_len_b": limits.max_output_tokens,
    }
    text = input_type(source_fields, limits.max_text_characters)
    fields: dict[str, Any] = {
        "texts": (list[text], Field(max_length=limits.max_texts)),  # type: ignore[valid-type]
        "nbest": (int | None, Field(None, description="outputs for each text", le=limits.max_beam)),
    }
    for setting in SEARCH_FLAGS.values():
        declaration = Field(None, description=setting.metadata["help"], le=upper_limits.get(setting.name))
        fields[setting.name] = _json_type(setting.type) | None, declaration

    config = {"json_schema_extra": {"examples": [{"texts": [sample]}]}}
    return create_model("GenerateRequest", __base__=_Body, __cls_kwargs__=config, **fields)


def _json_type(declared: Any) -> Any:
    short_text = Annotated[str, Field(max_length=MAX_SETTING_CHARACTERS)]
    if get_origin(declared) is tuple:
        return Annotated[list[short_text], Field(max_length=MAX_SETTING_ITEMS)]
    # JSON's integers have no bound, and a huge one would overflow when it is converted to a float.
    return {str: short_text, int: Annotated[int, Field(gt=-(2**63), lt=2**63)]}.get(declared, declared)


def unpack(body: BaseModel, limits: Limits) -> tuple[list[TextOrFields], int, dict[str, Any]]:
    """The texts of a request to /generate, its `nbest`, and the search settings that it gives."""
    settings = body.model_dump(exclude_none=True)
    texts = settings.pop("texts")
    nbest = settings.pop("nbest", 1)
    if (total := sum(map(characters, texts))) > limits.max_request_characters:
        raise PgnError(
            f"the request has {total:,} characters of text, and the limit is "
            f"{limits.max_request_characters:,}. Send less at a time."
        )
    # Characters stand in for tokens, so that nothing is tokenized before a request has passed its checks.
    longest = max(map(characters, texts), default=0)
    if settings.get("max_len_a", 0) * longest + settings.get("max_len_b", 0) > limits.max_output_tokens:
        raise PgnError(
            f"max_len_a times the {longest:,} characters of the longest text, plus max_len_b, is above the "
            f"limit of {limits.max_output_tokens:,} output tokens. Give max_len_b alone."
        )
    return texts, nbest, settings


def explain(errors: Sequence[Mapping[str, Any]]) -> str:
    """Put pydantic's errors in one line. FastAPI's reply repeats the input, which may be huge or not JSON."""
    return " ".join(map(_explain, errors[:_ERRORS_SHOWN]))


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']} at character {error['loc'][1]}."
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:50]}" for part in error["loc"][1:])
    place = place.removeprefix(".")
    if error["type"] == "extra_forbidden":
        return f"{place} is not a field of this request; /docs lists them."
    if not place:
        return 'the body must be a JSON object, such as {"texts": ["..."]}.'
    return f"{place}: {error['msg']}."


def with_field_names(message: str) -> str:
    """The search's messages name flags, so a client is told which of its fields those are."""
    words = set(re.findall(r"[\w-]+", message))
    names = [name for name in ("nbest", *SEARCH_FLAGS) if flag(name) in words]
    if not names:
        return message
    return f"{message} In a request, {' and '.join(f'{flag(name)} is {name}' for name in names)}."
