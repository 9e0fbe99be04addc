"""The task: where the vocabulary, the data, the model and the search meet."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq import utils
from fairseq.criterions import FairseqCriterion
from fairseq.data.iterators import EpochBatchIterator
from fairseq.dataclass.configs import GenerationConfig
from fairseq.optim import FairseqOptimizer
from fairseq.tasks import FairseqTask, register_task
from omegaconf import DictConfig
from torch import Tensor

from pgn_fairseq.data.augmentation import Augmentation
from pgn_fairseq.data.corpus import HeldTexts, Split, cut_sources, full_pairs
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.decoding.backends.checkpoint import Checkpoint, stored_encoder, stored_spec, task_state
from pgn_fairseq.decoding.backends.torch_backend import States
from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.additions import PointerGenerator
from pgn_fairseq.model.kernels import FastOperators
from pgn_fairseq.model.pretrained import store
from pgn_fairseq.model.pretrained.frozen import FrozenEncoder
from pgn_fairseq.model.pretrained.huggingface import EncoderStates, fetch, with_graph_of
from pgn_fairseq.model.pretrained.trainable import TrainableEncoder
from pgn_fairseq.plugin import optimizers, validation
from pgn_fairseq.plugin.dataset import PairDataset
from pgn_fairseq.plugin.dictionary import Detokenizer, OpenDictionary
from pgn_fairseq.plugin.flags import TaskConfig
from pgn_fairseq.plugin.generator import Generator
from pgn_fairseq.plugin.model import (
    PgnModel,
    start_from_checkpoint,
    start_from_vectors,
    stored_trainable_encoder,
)
from pgn_fairseq.plugin.network_inputs import NetworkInputs
from pgn_fairseq.plugin.new_spec import new_spec
from pgn_fairseq.plugin.resolving import Resolved
from pgn_fairseq.settings.migrations import State
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import ARCHITECTURE, PAPER_ARCHITECTURE, TASK, NetworkConfig
from pgn_fairseq.settings.search import SEARCH_FLAGS
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.source import check_length, truncated
from pgn_fairseq.text.symbols import EOS
from pgn_fairseq.text.tokenizers import Tokenizer, tokenizer_from_settings
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer

logger = logging.getLogger(__name__)


@register_task(TASK, dataclass=TaskConfig)
class PgnTask(FairseqTask):
    """A batch gives every token an id, even an unknown one. `NetworkInputs` turns those into extended ids."""

    spec: ModelSpec  # Decoding takes this from the checkpoint, and training derives it from the data.
    tokenizer: Tokenizer
    _inputs: NetworkInputs
    _network_config: NetworkConfig  # That of the model that is being built. An ensemble has several.

    def __init__(self, cfg: DictConfig, **kwargs: Any) -> None:
        super().__init__(cfg)
        self.dictionary = OpenDictionary()
        self._resolved = Resolved.unpacked(cfg.resolved)
        # When fairseq builds the task from a checkpoint, to decode or validate, it sets this first.
        self._stored_state: State | None = None
        self.trainable_encoder: TrainableEncoder | None = None  # Only while it is trained.
        self._untraced: TrainableEncoder | None = None  # It has changed since its graph was made.
        self._operators = FastOperators(torch.bfloat16 if str(cfg.precision) == "bf16" else torch.float32)
        self._lines_read = 0
        self.checkpoint_paths: list[str] = []  # `patches/loading.py` sets the paths that fairseq has loaded.

    @property
    def source_dictionary(self) -> OpenDictionary:
        return self.dictionary

    target_dictionary = source_dictionary

    def has_sharded_data(self, split: str) -> bool:
        return False

    @cached_property
    def data(self) -> Data:
        return Data(self.cfg.data, self.cfg.source_lang, self.cfg.target_lang)

    @cached_property
    def _base(self) -> Checkpoint | None:
        """The checkpoint that is fine-tuned. `inherited.py` has verified it, as it has the resumed one."""
        path = self.cfg.finetune_from_model
        return Checkpoint.read(path, is_verified=True) if path else None

    @cached_property
    def resumed(self) -> Checkpoint | None:
        path = self._resolved.resumed_from
        return Checkpoint.read(path, is_verified=True) if path else None

    # The model

    def state_dict(self) -> State:
        self._trace_encoder()
        state = task_state(self.spec, self._inputs.encoder)
        if self.trainable_encoder:
            state["encoder_config"] = self.trainable_encoder.states.model.config.to_json_string(
                use_diff=False
            )
        return state

    def _trace_encoder(self) -> None:
        """Validation and the checkpoint get a graph of the trained encoder, just as users will run it."""
        if self._untraced and self._inputs.encoder:
            try:
                self._inputs.encoder = with_graph_of(self._untraced.states, self._inputs.encoder)
            except PgnError as error:
                raise PgnError(f"training diverged: {error}. Resume with a lower --encoder-lr.") from None
        self._untraced = None

    def load_state_dict(self, state_dict: State) -> None:
        self._stored_state = state_dict

    def build_model(self, cfg: DictConfig, from_checkpoint: bool = False) -> PgnModel:
        # This also keeps a stranger's checkpoint from naming a builder that evaluates strings.
        if getattr(cfg, "_name", None) not in (ARCHITECTURE, PAPER_ARCHITECTURE):
            raise PgnError(
                f"the task {TASK} is for --arch {ARCHITECTURE}; give another architecture its own --task."
            )
        if self._stored_state is not None:
            spec = stored_spec(self._stored_state, cfg, "the file at --path")
            if not hasattr(self, "spec"):  # An ensemble follows its first member.
                searching = replace(spec, search=self._resolved.search or spec.search)
                encoder = stored_encoder(self._stored_state) if spec.network.pretrained_encoder else None
                self._use_spec(searching, encoder)
            self._network_config = spec.network
        else:
            self._start_run()
        return super().build_model(cfg, from_checkpoint)

    def _start_run(self) -> None:
        """Token ids depend on the vocabulary, so this runs before a model is built or a split is loaded."""
        if hasattr(self, "spec"):
            return
        if not (network := self._resolved.network):
            raise PgnError("this task has neither a checkpoint nor flags that parse_args_and_arch has read.")
        origin = self.resumed or self._base
        encoder = origin.encoder if origin else None
        if origin and network.finetune_encoder:
            self.trainable_encoder = stored_trainable_encoder(origin, self._operators)
        elif network.pretrained_encoder and not origin:
            encoder, model = fetch(network.pretrained_encoder, network.encoder_layers)
            if network.finetune_encoder:
                self.trainable_encoder = TrainableEncoder(EncoderStates(model), self._operators)
        base = self._base.spec if self._base else None
        resumed = self.resumed.spec if self.resumed else None
        self._use_spec(
            new_spec(self.cfg, network, self._resolved.is_paper, self.data, base, resumed), encoder
        )
        self._network_config = network

    def _use_spec(self, spec: ModelSpec, encoder: FrozenEncoder | None) -> None:
        self.spec = spec
        self.tokenizer = tokenizer_from_settings(spec.tokenizer)
        self.dictionary.fill(spec.vocabulary)
        self.dictionary.holds_plain_tokens = isinstance(self.tokenizer, SpaceTokenizer)
        self._inputs = NetworkInputs(spec, encoder, self.dictionary)
        self._augmentation = Augmentation(self.cfg, spec, self.cfg.seed)

    def build_network(self) -> PointerGenerator:
        words, encoder = self.spec.vocabulary, self._inputs.encoder
        network = PointerGenerator(
            self._network_config, len(words), self._operators, encoder.width if encoder else 0
        )
        if self._stored_state is not None or self.resumed:
            return network
        if self._base:
            start_from_checkpoint(network, self._base)
        elif vectors := self.cfg.word_vectors or self._network_config.pretrained_encoder:
            start_from_vectors(network, vectors, words, self.tokenizer)
        return network

    @property
    def _states(self) -> States | None:
        return self._inputs.states if self._inputs.encoder else None

    # The data

    @property
    def _source_cut(self) -> int:
        """0 is no cut. Training cuts only if a flag says so, and not at the length that it derives."""
        if self._stored_state is None:
            return self.cfg.truncate_source_at or 0
        return self.spec.search.truncate_source_at

    def load_dataset(self, split: str, combine: bool = False, **kwargs: Any) -> None:
        self._start_run()
        name = f'the split "{split}" of {self.data.path}'
        combine = combine or (split == "valid" and bool(self.cfg.combine_valid_subsets))
        training = split == self.cfg.train_subset and combine and self._stored_state is None
        parts = self.data.parts(split, combine, every_folder=training)
        pairs = self.data.read(parts, self.dictionary.lexicon, self.spec.tokenizer)
        lengths = pairs.source.sizes - 1
        if not len(lengths):
            raise PgnError(f"{name} is empty. Prepare the data again with some pairs in it.")
        check_length(int(lengths.max()), self._source_cut, f"text {lengths.argmax() + 1:,} in {name}")
        if self._source_cut and (count := (lengths > self._source_cut).sum()):
            logger.info("%s: %d sources are truncated to %d tokens", name, count, self._source_cut)
        if training:
            pairs = self._augmentation.with_added_pairs(pairs, self.data, split, self.dictionary.lexicon)
            self._augmentation.find_swaps(self.data, split, self.dictionary.lexicon)
        words = self.dictionary.lexicon.all_words()
        pairs = cut_sources(pairs, self._source_cut, self.spec.search.truncate_side, words, self.tokenizer)

        if training:
            members = full_pairs(pairs, name)
            skipped = len(pairs.source) - len(members)
            logger.info("%s: %d pairs; %d empty ones are skipped", name, len(lengths) - skipped, skipped)
            dataset = PairDataset(
                pairs, members, self.cfg.truncate_target_at, self.cfg.seed, augmentation=self._augmentation
            )
        else:
            members = np.array_split(np.arange(len(lengths)), self.cfg.num_shards)[self.cfg.shard_id]
            if not len(members):
                raise PgnError(f"{name} has too few texts for --num-shards {self.cfg.num_shards}. Use fewer.")
            dataset = PairDataset(pairs, members, name=split)
            if self._scorer:
                self._scorer.references[split] = self.data.references(parts)
        if self._stored_state is None:
            dataset.check_areas(name)
            if not self.trainable_encoder:
                self._inputs.store_states(Path(self.cfg.save_dir, store.FOLDER), split, dataset.sources)
        self.datasets[split] = dataset

    def get_interactive_tokens_and_lengths(
        self, lines: list[str], encode_fn: Callable[[str], str]
    ) -> tuple[list[Tensor], list[int]]:
        self.dictionary.lexicon = self.dictionary.lexicon.with_no_unknown_words()
        texts = []
        for line in lines:
            self._lines_read += 1
            tokens = self.tokenizer.encode(from_line(encode_fn(line)))
            check_length(len(tokens), self._source_cut, f"line {self._lines_read}")
            kept = truncated(tokens, self._source_cut, self.spec.search.truncate_side, self.tokenizer)
            if len(kept) < len(tokens):
                logger.warning("line %d was truncated to %d tokens", self._lines_read, len(kept))
            texts.append(torch.tensor([*self.dictionary.lexicon.ids(kept), EOS]))
        return texts, [len(ids) for ids in texts]

    def build_dataset_for_inference(
        self, src_tokens: list[Any], src_lengths: Any, **kwargs: Any
    ) -> PairDataset:
        return PairDataset(Split(HeldTexts(src_tokens), None), np.arange(len(src_tokens)))

    def get_batch_iterator(self, dataset: PairDataset, *args: Any, **kwargs: Any) -> EpochBatchIterator:
        iterator = super().get_batch_iterator(dataset, *args, **kwargs)
        if dataset not in self.datasets.values():
            self.dataset_to_epoch_iter.pop(dataset, None)  # fairseq would keep every line of its input.
        return iterator

    # Training

    def train_step(
        self,
        sample: dict[str, Any],
        model: PgnModel,
        criterion: FairseqCriterion,
        optimizer: FairseqOptimizer,
        update_num: int,
        ignore_grad: bool = False,
    ) -> Any:
        ids, tokens = sample["on_host"].example_ids, sample["on_host"].source
        # The seed follows the examples and not the process, so two processes equal one with --update-freq 2.
        seeds = np.random.SeedSequence([self.cfg.seed, update_num, int(ids[0]), 1])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        hidden = self._augmentation.hidden_words(
            self._inputs.words(tokens)[0].numpy(), ids.tolist(), update_num
        )
        sample = self._inputs.added_to(sample, hidden, trains_encoder=bool(self.trainable_encoder))
        return super().train_step(sample, model, criterion, optimizer, update_num, ignore_grad)

    def optimizer_step(self, optimizer: FairseqOptimizer, model: PgnModel, update_num: int) -> None:
        model.update_average(update_num, moved=optimizers.step(optimizer))
        self._untraced = model.average_encoder or model.encoder

    @cached_property
    def _scorer(self) -> validation.ValidationScorer | None:
        if not (self.cfg.eval_rouge or self.cfg.eval_bleu or self.cfg.eval_exact):
            return None
        return validation.ValidationScorer(self.cfg, self.spec, self._states, self.dictionary)

    def begin_valid_epoch(self, epoch: int, model: PgnModel) -> None:
        self._trace_encoder()
        if self._scorer:
            self._scorer.samples_due = validation.SAMPLES_SHOWN

    def valid_step(self, sample: dict[str, Any], model: PgnModel, criterion: FairseqCriterion) -> Any:
        loss, size, logged = super().valid_step(self._inputs.added_to(sample), model, criterion)
        if self._scorer:
            logged |= self._scorer.totals(model, utils.move_to_cpu(sample))
        return loss, size, logged

    def reduce_metrics(self, logging_outputs: list[dict[str, Any]], criterion: FairseqCriterion) -> None:
        super().reduce_metrics(logging_outputs, criterion)
        validation.log_scores(logging_outputs)

    # Decoding

    def build_generator(self, models: Sequence[PgnModel], args: DictConfig, **kwargs: Any) -> Generator:
        search = self._resolved.search or self.spec.search_with(args.nbest, **_changed_settings(args))
        alignment = str(args.print_alignment) if args.print_alignment else None
        return Generator(self.spec, self._states, self.dictionary, search, args.score_reference, alignment)

    def inference_step(
        self,
        generator: Generator,
        models: Sequence[PgnModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        constraints: Tensor | None = None,
    ) -> Any:
        """Move the batch to the CPU: the generator reads it text by text, and would wait for the GPU."""
        sample, prefix_tokens = utils.move_to_cpu((sample, prefix_tokens))
        return super().inference_step(generator, models, sample, prefix_tokens, constraints)

    def build_tokenizer(self, args: DictConfig | None) -> Detokenizer:
        return Detokenizer(self.tokenizer, super().build_tokenizer(args), self.cfg.post_process)


def _changed_settings(generation: DictConfig) -> dict[str, Any]:
    """A program that builds a generator by itself has parsed no flags, and changes fairseq's values."""
    defaults = {entry.name: entry.default for entry in fields(GenerationConfig) if entry.name in SEARCH_FLAGS}
    values = {name: getattr(generation, name, default) for name, default in defaults.items()}
    return {name: value for name, value in values.items() if value != defaults[name]}
