"""How much one request may ask for, and how much may wait."""

from dataclasses import asdict, dataclass, field

from pgn_fairseq.settings.flags import require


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
