"""fairseq's commands, called in this process."""

import io
import json
import logging
import shlex
import shutil
import sys
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pytest
import sacrebleu
import torch
from demo_corpus import make_pairs
from fairseq import options, tasks
from fairseq.data import Dictionary
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.distributed.utils import call_main
from fairseq.models import BaseFairseqModel
from fairseq_cli import generate, train
from places import FIXTURES
from torch.testing import assert_close

import pgn_fairseq
from pgn_fairseq import PgnError
from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.defaults import training
from pgn_fairseq.data.preparing.prepare import PrepareConfig, prepare
from pgn_fairseq.decoding.token_search import Request, TokenSearch
from pgn_fairseq.plugin import dataset, refusals
from pgn_fairseq.plugin.patches import commands
from pgn_fairseq.plugin.resolving import Resolved

TINY = "--arch pgn_gru --embed-dim 8 --hidden-dim 8 --cpu --log-format simple"
LAST = "checkpoints/checkpoint_last.pt"
V1 = FIXTURES / "v1"


@pytest.fixture(autouse=True)
def folder(scratch, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["fairseq"])
    write("data", train=make_pairs(16, 0), valid=make_pairs(3, 1), test=make_pairs(2, 2))
    yield
    commands.changes.close()


def write(folder, **splits):
    """A folder of `fairseq-preprocess -s de -t en --dataset-impl raw`."""
    Path(folder).mkdir(exist_ok=True)
    for side, lang in enumerate(("de", "en")):
        words = Dictionary()
        for name, pairs in splits.items():
            lines = [" ".join(pair[side].split()) for pair in pairs]
            Path(folder, f"{name}.de-en.{lang}").write_text("".join(f"{line}\n" for line in lines), "utf-8")
            for line in lines * (name == "train"):
                words.encode_line(line)
        if "train" in splits:
            words.save(f"{folder}/dict.{lang}.txt")


def parsed(flags="", data="data", arch=TINY):
    return options.parse_args_and_arch(options.get_training_parser(), shlex.split(f"{data} {arch} {flags}"))


def trained(flags="", **where):
    args = parsed(flags, **where)
    call_main(convert_namespace_to_omegaconf(args), train.main)
    return torch.load(f"{args.save_dir}/checkpoint_last.pt")


def task_of(flags="", **where):
    return tasks.setup_task(convert_namespace_to_omegaconf(parsed(flags, **where)).task)


def decoding(flags):
    return options.parse_args_and_arch(options.get_generation_parser(), shlex.split(f"--cpu {flags}"))


def generated(flags, kind):
    with redirect_stdout(io.StringIO()) as out:
        generate.main(decoding(flags))
    return [
        line.split("\t")[-1] for line in sorted(out.getvalue().split("\n")) if line.startswith(f"{kind}-")
    ]


@pytest.mark.parametrize(
    "flags, reason",
    [
        ("--vocab-size 2", "at least 5"),
        ("--label-smoothing nan", "--label-smoothing is nan"),
        ("--fp16", "needs a GPU"),
        ("--bf16", "--precision bf16"),
        ("--memory-efficient-fp16", "--memory-efficient-fp16 cannot work"),
        ("--memory-efficient-bf16", "--memory-efficient-bf16 cannot work"),
        ("--no-copy --word-hiding 0.2", "rules it out"),
        ("--criterion cross_entropy", "nothing of copied words"),
        ("--valid-subset absent", 'no split "absent"'),
        ("--best-checkpoint-metric BLEU", "needs --eval-bleu"),
        ("--best-checkpoint-metric accuracy", "must be one of"),
        ("--maximize-best-checkpoint-metric", "worst loss"),
        ("--eval-bleu-remove-bpe", "needs --eval-bleu"),
        ("--eval-bleu --eval-bleu-remove-bpe other", "must be one of"),
        ("--eval-bleu --eval-bleu-args beam=4", "JSON object"),
        ("""--eval-bleu --eval-bleu-args '{"bean": 4}'""", "bean is not"),
        ("--eval-bleu --eval-bleu-detok other", "must be one of"),
        ("--restore-file absent.pt", "does not exist"),
    ],
)
def test_an_impossible_flag_is_refused_before_any_update(flags, reason):
    with pytest.raises(PgnError, match=reason):
        trained(f"--max-update 1 {flags}")
    assert not Path(LAST).exists()


def test_sampling_and_scoring_the_reference_rule_each_other_out():
    with pytest.raises(PgnError, match="--score-reference rules it out"):
        decoding(f"{V1}/prepared --path {V1}/checkpoint.pt --sampling --score-reference")


def test_a_metric_is_known_in_any_case_and_maximized():
    args = parsed("--eval-bleu --best-checkpoint-metric BLEU")
    assert (args.best_checkpoint_metric, args.maximize_best_checkpoint_metric) == ("bleu", True)


@pytest.mark.parametrize("optimizer", ["pgn_adagrad", "pgn_adam"])
def test_amp_with_a_real_scaler_equals_fp32(monkeypatch, optimizer):
    scalers = []

    def scaler(**settings):
        scalers.append(torch.amp.GradScaler("cpu", **settings))
        return scalers[-1]

    monkeypatch.setattr(torch.cuda.amp, "GradScaler", scaler)
    monkeypatch.setattr(refusals, "on_gpu", lambda args: True)
    run = partial(trained, arch=f"{TINY} --optimizer {optimizer} --warmup-updates 1 --max-update 3")
    assert_close(run("--amp --amp-init-scale 1024")["model"], run("--save-dir fp32")["model"])
    assert scalers[-1].get_scale() == 1024


def test_the_translation_recipe_runs_and_scores_words_against_all_references(monkeypatch, caplog):
    words = [f"the long house number {n} stands here" for n in range(9)]
    pairs = [(text, text.replace("house", "ho@@ u@@ se").replace("stands", "sta@@ nds")) for text in words]
    references = [[words[0], "it stands there"], [words[1], "none"]]
    valid = [(words[n], [pairs[n][1], references[n][1]]) for n in range(2)]
    for name, rows in (("train", pairs), ("valid", valid)):
        records = [{"source": source, "target": target} for source, target in rows]
        Path(f"{name}.json").write_text(json.dumps(records))
    prepare({"train": ["train.json"], "valid": ["valid.json"]}, Path("bpe"), PrepareConfig(tokenizer="space"))
    # One update teaches nothing, so each output is given.
    output = ["the", "long", "ho@@", "u@@", "se", "number", "0", "sta@@", "nds", "there"]
    monkeypatch.setattr(TokenSearch, "request", lambda _, tokens, settings: Request(tokens, output, True))
    streams = list(zip(*references, strict=True))
    expected = sacrebleu.corpus_bleu(["the long house number 0 stands there"] * 2, streams).score
    recipe = """--share-decoder-input-output-embed --optimizer adam --adam-betas '(0.9, 0.98)' --clip-norm 0.0
        --lr 5e-4 --lr-scheduler inverse_sqrt --warmup-updates 4000 --dropout 0.3 --weight-decay 0.0001
        --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --max-tokens 4096 --eval-bleu
        --eval-bleu-args '{"beam": 5, "max_len_a": 1.2, "max_len_b": 10}' --eval-bleu-detok space
        --eval-bleu-remove-bpe --eval-bleu-print-samples --eval-tokenized-bleu --eval-bleu-detok-args '{}'
        --best-checkpoint-metric bleu --maximize-best-checkpoint-metric"""
    with caplog.at_level(logging.INFO):
        for flags in (recipe, "--eval-bleu --save-dir bare"):
            state = trained(f"--max-update 1 {flags}", data="bpe")
            assert state["extra_state"]["val_loss"] == pytest.approx(expected, abs=0.01)
    assert f"sample reference: {words[0]} | it stands there" in caplog.text


def test_remove_bpe_joins_fairseqs_pieces_and_leaves_our_tokenizers_alone():
    pairs = [("a", "ho@@ use ▁x")] * 4
    write("bpe", train=pairs, valid=pairs, test=pairs[:1])
    trained("--max-update 1", data="bpe")
    assert generated(f"bpe --path {LAST} --remove-bpe", "T") == ["house ▁x"]
    command = f"{V1}/prepared --path {V1}/checkpoint.pt"
    assert generated(f"{command} --remove-bpe sentencepiece", "D") == generated(command, "D") != []


def test_shards_and_further_folders_are_all_used():
    write("data", train1=[("zebra", "zebra")] * 2, valid1=make_pairs(2, 3))
    write("more", train=[("okapi", "okapi")] * 3, valid=make_pairs(1, 4))
    with pytest.raises(PgnError, match="--combine-val"):
        parsed()
    task = task_of("--combine-val", data="data:more")
    for split in ("train", "valid"):
        task.load_dataset(split, combine=True)
    assert (len(task.dataset("train")), len(task.dataset("valid"))) == (16 + 2 + 3, 3 + 2)
    targets = [task.dictionary.string(task.dataset("train")[n]["target"]) for n in range(16, 21)]
    assert targets == ["zebra"] * 2 + ["okapi"] * 3
    assert {"zebra", "okapi"} < set(task.spec.vocabulary)


def test_the_vocabulary_is_that_of_the_train_subset():
    write("data", other=[("zebra", "okapi okapi")] * 2)
    task = task_of("--train-subset other")
    task.load_dataset("valid")
    assert task.spec.vocabulary[4:] == ["okapi", "zebra"]


def test_decoding_and_resuming_follow_the_checkpoints_direction():
    trained("-s en -t de --max-update 1")
    english = Path("data/test.de-en.en").read_text("utf-8").splitlines()
    assert generated(f"data --path {LAST} --max-len-b 2", "S") == english
    assert parsed().source_lang == "en"
    explicit = options.parse_args_and_arch(
        options.get_validation_parser(), f"{V1}/prepared --path {LAST}".split(), suppress_defaults=True
    )
    assert explicit.task["source_lang"] == "src"


def test_from_pretrained_gives_what_load_gives():
    hub = BaseFairseqModel.from_pretrained(str(V1), "checkpoint.pt")
    texts = [example.source for example in PreparedFolder(V1 / "prepared").examples("test")]
    model = pgn_fairseq.load(V1 / "checkpoint.pt")
    assert hub.translate(texts) == model.generate(texts)
    assert [hub.translate(texts[0], beam=1, max_len_b=2)] == model.generate(texts[:1], beam=1, max_len_b=2)


def test_a_resumed_run_keeps_its_settings_even_if_the_default_rules_change(monkeypatch):
    flags = (
        "--truncate-source-at 9 --optimizer adagrad --weight-decay 0.1 --dropout 0.1 --seed 7 --eval-rouge"
    )
    straight = trained(f"{flags} --max-update 3 --save-dir straight")
    trained(f"{flags} --max-update 1")
    monkeypatch.setitem(training._LEARNING_RATES, "adagrad", 9.0)
    resumed = trained("--max-update 3", arch="--arch pgn_gru --cpu")
    assert_close(resumed["model"], straight["model"], rtol=0, atol=0)
    assert resumed["task_state"] == straight["task_state"]
    assert resumed["cfg"]["checkpoint"]["best_checkpoint_metric"] == "rouge"
    changed = parsed("--truncate-source-at 0 --forget eval-rouge --max-epoch 5")
    assert (changed.truncate_source_at, changed.best_checkpoint_metric, changed.max_update) == (0, "loss", 0)


def test_continue_once_resumes_another_run_until_this_one_has_a_checkpoint():
    straight = trained("--max-update 3 --seed 7 --save-dir straight")
    trained("--max-update 1 --seed 7 --save-dir first")
    flag = "--continue-once first/checkpoint_last.pt"
    assert Resolved.unpacked(parsed(flag).resolved).resumed_from == "first/checkpoint_last.pt"
    trained(f"{flag} --max-update 2")
    assert Resolved.unpacked(parsed(flag).resolved).resumed_from == LAST
    assert_close(trained(f"{flag} --max-update 3")["model"], straight["model"], rtol=0, atol=0)


def test_a_given_search_flag_wins_even_at_fairseqs_default_and_a_text_stays_text():
    trained("--max-update 1")
    prefix = "${oc.env:HOME} it's a\\b&ban=%41"
    flags = f"--max-len-b 200 --seed 5 --ban x --ban 'y z' --prefix {shlex.quote(prefix)}"
    cfg = convert_namespace_to_omegaconf(decoding(f"data --path {LAST} {flags}"))
    search = Resolved.unpacked(cfg.task.resolved).search
    assert (search.max_len_b, search.seed, search.ban, search.prefix) == (200, 5, ("x", "y z"), prefix)


def test_new_optimizer_flags_apply_on_resuming_and_another_optimizer_is_refused():
    trained("--max-update 1")
    trained("--max-update 2 --weight-decay 0.5 --adam-eps 0.25")
    (group,) = trained("--max-update 3")["last_optimizer_state"]["param_groups"]
    assert (group["weight_decay"], group["eps"]) == (0.5, 0.25)
    with pytest.raises(PgnError, match="--reset-optimizer"):
        trained("--max-update 4 --optimizer pgn_adagrad")


def test_a_new_metric_forgets_the_best_score_of_the_old_one():
    trained("--max-update 1 --no-coverage")
    state = trained("--max-update 2 --eval-bleu")["extra_state"]
    assert state["best"] == state["val_loss"]


def test_fine_tuning_keeps_what_the_base_was_given_and_resumes_without_it():
    trained("--max-update 1 --truncate-source-at 9 --no-coverage --lr 0.1 --save-dir base")
    tune = "--finetune-from-model base/checkpoint_last.pt"
    with pytest.raises(PgnError, match="checkpoint's --no-coverage rules it out"):
        parsed(f"{tune} --coverage-weight 1")
    write("new", train=[("zebra", "zebra")] * 3, valid=[("zebra", "zebra")])
    args = parsed(tune, "new", "--arch pgn_gru")
    assert (args.truncate_source_at, args.lr, args.embed_dim, args.max_update) == (9, [0.1], 8, 0)
    trained(f"{tune} --max-update 1", data="new")
    shutil.rmtree("base")
    assert trained("--max-update 2", data="new")["task_state"]["vocabulary"][-1] == "zebra"


def test_a_checkpoint_hands_down_no_code_and_no_place_to_write():
    state = trained("--max-update 1 --optimizer adam --save-dir base")
    state["cfg"]["optimizer"]["adam_betas"] = "print('not a number')"
    state["cfg"]["common"]["log_file"] = "elsewhere.log"
    torch.save(state, "other.pt")
    args = parsed("--restore-file other.pt")
    assert args.optimizer == "adam" and "print" not in str(args.adam_betas) and args.log_file is None


def test_a_pair_over_the_area_is_named_and_batches_stay_within_it(monkeypatch):
    pairs = [("a " * 10, "b " * 4)] * 8 + [("a " * 40, "b " * 10)]
    write("big", train=pairs, valid=pairs[:1])
    monkeypatch.setattr(dataset, "MAX_PAIR_AREA", 250)
    with pytest.raises(PgnError, match='pair 9 in the split "train" of big has 40 source and 10 target'):
        trained("--max-update 1", data="big")
    task = task_of("--truncate-source-at 20", data="big")
    task.load_dataset("train", combine=True)
    pairs = task.dataset("train")
    batches = pairs.batch_by_size(pairs.ordered_indices(), max_sentences=100)
    assert sorted(n for batch in batches for n in batch) == list(range(9))
    for sample in (pairs.collater([pairs[n] for n in batch]) for batch in batches):
        assert sample["net_input"]["src_tokens"].numel() * sample["target"].size(1) <= 250


def test_the_epochs_size_follows_what_the_model_reads():
    pairs = [("a " * 99, "b")] * 20
    write("long", train=pairs, valid=pairs)
    assert parsed("--max-tokens 100", "long").coverage_start_update == 20
    assert parsed("--max-tokens 100 --truncate-source-at 9", "long").coverage_start_update == 2


def test_nothing_of_our_run_reaches_the_next_of_another_architecture():
    def state():
        loggers = map(
            logging.getLogger, ("fairseq.trainer", "fairseq_cli.train", "fairseq.tasks.fairseq_task")
        )
        return sys.excepthook, [list(logger.filters) for logger in loggers], set(warnings.filters)

    before = state()
    parsed()
    assert state() != before
    args = parsed(arch="--arch lstm")
    assert state() == before
    assert (args.task, args.lr, args.num_workers) == ("translation", [0.25], 1)
    assert type(args) not in torch.serialization.get_safe_globals()


def test_validation_undoes_moses():
    pytest.importorskip("sacremoses")
    write("moses", train=[("a", "b")] * 2, valid=[("a", "it &apos;s here , now .")])
    task = task_of("--eval-bleu --eval-bleu-detok moses", data="moses")
    task.load_dataset("valid")
    assert task._scorer._as_words(task._scorer.references["valid"][0][0]) == "it's here, now."
