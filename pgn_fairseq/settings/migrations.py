"""Older stored forms of a model, brought up to today's. docs/formats.md describes them."""

from collections.abc import Callable
from typing import Any

from pgn_fairseq.settings.jobs import SUMMARY, TRANSLATION

State = dict[str, Any]

VERSION_KEY = "pgn_format_version"


def _from_1(state: State) -> State:
    """Version 1 had no memory of written words, no case, no encoder and no rule but blocking."""
    return {
        "network": state["network"]
        | {"no_word_memory": True, "no_case_copy": True, "pretrained_encoder": ""},
        "vocabulary": state["vocabulary"],
        "tokenizer": state["tokenizer"],
        "search": state["search"] | {"truncate_source_at": state["truncate_source_at"]},
        "words": None,
        "familiar": None,
        "confidence": None,
    }


def _from_2(state: State) -> State:
    """Version 2 had no literals, let any word change its case, and knew its job only by how it read."""
    words = state["words"] and dict(state["words"])
    return state | {
        "network": state["network"] | {"no_literal_kinds": True, "attention_dim": 0},
        "job": TRANSLATION if state["search"].get("sentences_at_once") else SUMMARY,
        "spelling": {"spellings": words.pop("spellings") if words else [], "case_changes": None},
        "words": words,
        "layout": None,
        "brackets": [],
    }


def _from_3(state: State) -> State:
    """Version 3 had no cursor, kept its encoder whole and frozen, and did not know which words are kept."""
    added = {"no_cursor": True, "encoder_layers": 0, "finetune_encoder": False}
    return state | {"network": state["network"] | added, "kept": None}


# Each takes the state of its version to that of the next.
_MIGRATIONS: dict[int, Callable[[State], State]] = {1: _from_1, 2: _from_2, 3: _from_3}
FORMAT_VERSION = max(_MIGRATIONS) + 1


def migrated(state: State) -> State:
    for version in range(state[VERSION_KEY], FORMAT_VERSION):
        state = _MIGRATIONS[version](state)
    return state
