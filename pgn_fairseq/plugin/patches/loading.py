"""Loading a model through fairseq, in its commands and with `from_pretrained`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from typing import Any, NoReturn
from unittest import mock

import torch
from fairseq import checkpoint_utils
from fairseq.hub_utils import GeneratorHubInterface
from omegaconf import open_dict

import pgn_fairseq
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.flags import TaskConfig
from pgn_fairseq.plugin.model import MisfitError
from pgn_fairseq.plugin.task import PgnTask
from pgn_fairseq.settings.network import TASK


def install() -> None:
    """fairseq passes the paths of its checkpoints neither to the task nor into its errors."""
    load, initialize = checkpoint_utils.load_model_ensemble_and_task, GeneratorHubInterface.__init__

    read = checkpoint_utils.load_checkpoint_to_cpu

    def read_with_todays_flags(*args: Any, **kwargs: Any) -> Any:
        """The official fairseq refuses a stored setting that the task no longer declares."""
        state = read(*args, **kwargs)
        task = state["cfg"].get("task")
        if getattr(task, "_name", None) == TASK:
            with open_dict(task):
                for name in set(task) - set(TaskConfig.__dataclass_fields__):
                    del task[name]
        return state

    def load_model_ensemble_and_task(filenames: Sequence[str], *args: Any, **kwargs: Any) -> Any:
        try:
            # Another architecture's checkpoint may hold a Namespace, and must load with our --user-dir too.
            with (
                torch.serialization.safe_globals([Namespace]),
                mock.patch.object(checkpoint_utils, "load_checkpoint_to_cpu", read_with_todays_flags),
            ):
                models, cfg, task = load(filenames, *args, **kwargs)
        except MisfitError as error:
            raise PgnError(
                f"{' or '.join(filenames)} is damaged ({error}). Use another checkpoint of the run."
            ) from None
        if isinstance(task, PgnTask):
            task.checkpoint_paths = [os.path.abspath(name) for name in filenames]
        return models, cfg, task

    def initialize_hub(self: GeneratorHubInterface, *args: Any, **kwargs: Any) -> None:
        initialize(self, *args, **kwargs)
        if isinstance(self.task, PgnTask):
            self.__class__ = PgnHubInterface

    checkpoint_utils.load_model_ensemble_and_task = load_model_ensemble_and_task
    GeneratorHubInterface.__init__ = initialize_hub


class PgnHubInterface(GeneratorHubInterface):
    """fairseq's own interface uses a dictionary, and would bypass our tokenizer."""

    _model_by_device: dict[Any, Any] = {}  # noqa: RUF012

    def translate(
        self, sentences: str | list[str], beam: int | None = None, verbose: bool = False, **settings: Any
    ) -> Any:
        """Decode with `pgn_fairseq.load(...).generate`, which takes the `settings`."""
        if isinstance(sentences, str):
            return self.translate([sentences], beam, **settings)[0]
        if len(self.task.checkpoint_paths) != 1:
            raise PgnError(
                "from_pretrained takes one checkpoint; decode an ensemble with fairseq-interactive."
            )
        if self.device not in self._model_by_device:
            self._model_by_device = {
                self.device: pgn_fairseq.load(self.task.checkpoint_paths[0], str(self.device))
            }
        texts = [self.apply_bpe(self.tokenize(sentence)) for sentence in sentences]
        if beam:
            settings["beam"] = beam
        outputs = self._model_by_device[self.device].generate(texts, **settings)
        return [self.detokenize(self.remove_bpe(output)) for output in outputs]

    sample = translate

    def generate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise PgnError(
            "a copied word has no id of its own, so this model takes and gives text only. "
            "Call translate(text), or pgn_fairseq.load(path).results(texts) for scores."
        )

    binarize = score = generate
