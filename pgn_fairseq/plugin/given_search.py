"""The search settings that the user gave to one of fairseq's commands. They override the checkpoint's."""

from argparse import ArgumentParser
from dataclasses import fields
from typing import Any
from urllib.parse import parse_qs, urlencode

from fairseq.dataclass.configs import GenerationConfig
from omegaconf import DictConfig

from pgn_fairseq.plugin.flags import TaskConfig
from pgn_fairseq.settings.flags import rules_of
from pgn_fairseq.settings.search import SEARCH_FLAGS


def search_flags_of_task(task: DictConfig) -> dict[str, Any]:
    """The search settings that the task declares because fairseq lacks them. An unset one is None."""
    return {name: task[name] for name in rules_of(TaskConfig) if name in SEARCH_FLAGS}


def given_search_settings(task: DictConfig, generation: DictConfig) -> dict[str, Any]:
    settings = search_flags_of_task(task)
    given = (task.given_flags or "").split()
    for entry in fields(GenerationConfig):
        value = getattr(generation, entry.name, None)
        # A program that builds fairseq's configuration by itself gives no flags, but changes values.
        if entry.name in SEARCH_FLAGS and (entry.name in given or value != entry.default):
            settings[entry.name] = value
    if "seed" in given:
        settings["seed"] = task.seed
    if getattr(generation, "unnormalized", False):
        settings["lenpen"] = 0.0
    texts = parse_qs(task.given_search or "", keep_blank_values=True, errors="surrogateescape")
    return settings | {"ban": texts.get("ban"), "prefix": texts.get("prefix", [None])[0]}


def add_text_flags(parser: ArgumentParser) -> None:
    if "--ban" not in parser._option_string_actions:
        parser.add_argument(
            "--ban", action="append", metavar="TEXT", help=SEARCH_FLAGS["ban"].metadata["help"]
        )
        parser.add_argument("--prefix", metavar="TEXT", help=SEARCH_FLAGS["prefix"].metadata["help"])


def quoted_text_flags(given: dict[str, Any]) -> str:
    """--ban and --prefix, quoted as in a URL, since hydra would take a "${...}" in them for a reference."""
    texts: dict[str, Any] = {name: given[name] for name in ("ban", "prefix") if name in given}
    return urlencode(texts, doseq=True, errors="surrogateescape")
