"""fairseq-hydra-train. It parses no flags, so its configuration is turned into those of fairseq-train."""

from collections.abc import Iterator
from dataclasses import MISSING, Field, fields
from enum import Enum
from pathlib import Path
from typing import Any, cast

from fairseq import options
from fairseq.dataclass import initialize
from fairseq.dataclass.configs import FairseqConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf, omegaconf_no_object_check
from fairseq.models import MODEL_DATACLASS_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_DATACLASS_REGISTRY
from hydra.core.hydra_config import HydraConfig
from omegaconf import Container, DictConfig, OmegaConf, open_dict

from pgn_fairseq.data.defaults.training import COMPONENTS
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.patches import arguments, commands
from pgn_fairseq.settings.flags import flag

_SECTIONS = ("common", "distributed_training", "dataset", "optimization", "checkpoint", "ema")
# The flag that chooses each component, and what fairseq chooses if nobody does.
_CHOICES = {
    "model": ("arch", None), "task": ("task", None), "criterion": ("criterion", "cross_entropy"),
    "optimizer": ("optimizer", None), "lr_scheduler": ("lr_scheduler", "fixed"),
}  # fmt: skip


def install() -> None:
    """Training calls `add_defaults` first thing after it has imported the plugin, in each process."""
    add = initialize.add_defaults

    def add_defaults(cfg: DictConfig) -> None:
        ours = getattr(cfg.get("model"), "_name", None) in COMPONENTS
        # fairseq-hydra-train also calls it earlier, on a configuration that is not yet resolved.
        if OmegaConf.get_type(cfg) is not FairseqConfig:
            arguments.begin(ours)
            if ours and getattr(cfg.get("task"), "resolved", None) is None:
                _resolve(cfg)
        add(cfg)

    for module in (initialize, *commands.running("train")):
        vars(module)["add_defaults"] = add_defaults


def _resolve(cfg: DictConfig) -> None:
    words = list(_as_flags(_plain(cfg), _named_settings()))
    args, unknown = options.parse_args_and_arch(options.get_training_parser(), words, parse_known=True)
    if unknown:
        raise PgnError(f"fairseq-train has no flag {unknown[0]}. Take that setting out of the configuration.")
    resolved = convert_namespace_to_omegaconf(args)
    with open_dict(cfg), omegaconf_no_object_check():
        for section in {*_SECTIONS, *_CHOICES} - {"distributed_training"}:  # The processes have started.
            cfg[section] = resolved[section]


def _plain(cfg: Container) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(cfg))


def _named_settings() -> set[str]:
    """The settings that the user wrote, as `section.name`. These count as given even at their default."""
    if not HydraConfig.initialized():
        return set()
    hydra = HydraConfig.get()
    named = {override.lstrip("+").partition("=")[0] for override in hydra.overrides.task}
    for source in hydra.runtime.config_sources:
        path = Path(source.path, f"{str(hydra.job.config_name).removesuffix('.yaml')}.yaml")
        if source.provider == "command-line" and path.is_file():
            for section, values in _plain(OmegaConf.load(path)).items():
                if isinstance(values, dict):
                    named |= {f"{section}.{name}" for name in values}
                else:
                    named.add(section)
    return named


def _as_flags(cfg: dict[str, Any], named: set[str]) -> Iterator[str]:
    for section in (*_CHOICES, *_SECTIONS):
        values = cfg.get(section) or {}
        values = {"_name": values} if isinstance(values, str) else values
        choice = values.get("_name")
        if section in _CHOICES and choice:
            name, fallback = _CHOICES[section]
            if choice != fallback or named & {section, f"{section}._name"}:
                yield f"{flag(name)}={choice}"
        defaults = {field.name: _default(field) for field in _fields(section, choice)}
        for name, value in values.items():
            default = defaults.get(name)
            is_default = value == default or str(default).startswith("${")
            if name == "_name" or value is None or value is False:
                continue
            if is_default and f"{section}.{name}" not in named:
                continue
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            if name == "data":
                yield text
            else:  # With "=", argparse takes even a value that starts with a dash.
                yield flag(name) if value is True else f"{flag(name)}={text}"


def _fields(section: str, choice: str | None) -> tuple[Field, ...]:
    if section in _SECTIONS:
        return fields(FairseqConfig.__dataclass_fields__[section].type)
    registries = {"model": MODEL_DATACLASS_REGISTRY, "task": TASK_DATACLASS_REGISTRY}
    kind = (registries.get(section) or REGISTRIES[section]["dataclass_registry"]).get(choice)
    return fields(kind) if kind else ()


def _default(field: Field) -> object:
    value = field.default if field.default_factory is MISSING else field.default_factory()
    return value.value if isinstance(value, Enum) else value
