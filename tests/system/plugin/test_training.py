from functools import cache
from pathlib import Path

import pytest
import torch
from commands import TINY, refusal, run
from conftest import prepare
from demo_corpus import make_pairs
from tiny import network_of
from torch.testing import assert_close

import pgn_fairseq
from pgn_fairseq.model.kernels.products import has_bf16
from pgn_fairseq.scoring.report import score

LAST = "checkpoints/checkpoint_last.pt"
PACKAGE = str(Path(pgn_fairseq.__file__).parent)
pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture(scope="module")
def losses(notes):
    common = "--max-update 3 --warmup-updates 1 --log-interval 1 --no-save --disable-validation"

    @cache
    def train(flags=""):
        finished = run(f"fairseq-train {notes} {TINY} {common} --coverage-start-update 0 {flags}")
        return [
            *zip(*(finished.logged("train_inner", name) for name in ("loss", "ppl", "gnorm")), strict=True)
        ]

    return train


@pytest.mark.parametrize(
    "flags",
    [
        "--vocab-size 20", "--min-pairs 1", "--truncate-source-at 5", "--truncate-target-at 3", "--no-copy",
        "--no-coverage", "--coverage-weight 1", "--coverage-start-update 2",
        "--label-smoothing 0", "--word-hiding 0", "--no-selective-read", "--no-cursor", "--no-case-copy",
        "--layers 2",
        "--untied-output-dim 8", "--dropout 0", "--lr 0.25", "--optimizer pgn_adagrad", "--seed 2",
        pytest.param("--cpu --precision bf16", marks=pytest.mark.skipif(not has_bf16(), reason="no bf16")),
        *(pytest.param(flag, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
          for flag in ("--fp16 --fp16-init-scale 1", "--amp --amp-init-scale 1")),
    ],
)  # fmt: skip
def test_a_flag_changes_the_training(losses, flags):
    assert len(losses(flags)) == 3 and losses(flags) != losses()


def test_without_a_cursor_the_memory_of_written_words_changes_the_training(losses):
    assert losses("--no-cursor --no-word-memory") != losses("--no-cursor")


def test_the_same_seed_gives_the_same_run(losses):
    assert losses("--seed 1") == losses()


def test_decoding_uses_the_running_average_of_the_weights_unless_told_otherwise(notes):
    command = f"fairseq-train {notes} {TINY} --warmup-updates 1 --max-update"
    run(f"{command} 1 --no-weight-average")
    first = network_of(LAST).v
    run(f"{command} 2 --save-dir mean")
    second = torch.load("mean/checkpoint_last.pt")["model"]["network.v"]
    assert_close(network_of("mean/checkpoint_last.pt").v, 0.1 * first + 0.9 * second)
    assert not torch.allclose(first, second)


def test_update_freq_2_equals_a_doubled_batch():
    data = prepare("data", train=make_pairs(16, 0), valid=make_pairs(1, 1))
    common = (
        f"fairseq-train {data} {TINY} --max-epoch 3 --dropout 0 --warmup-updates 1 --optimizer pgn_adagrad"
    )
    run(f"{common} --batch-size 16 --save-dir whole")
    run(f"{common} --batch-size 8 --update-freq 2 --save-dir halves")
    assert_close(*(torch.load(f"{name}/checkpoint_last.pt")["model"] for name in ("whole", "halves")))


def test_every_pair_is_seen_and_a_run_too_short_for_coverage_says_so(notes):
    finished = run(f"fairseq-train {notes} {TINY} --max-epoch 1 --log-interval 1")
    assert sum(finished.logged("train_inner", "bsz")) == 37
    assert finished.logged("valid", "bsz") == [7]
    assert "before the coverage loss starts" in finished.log and "Warning" not in finished.log
    count = sum(weight.numel() for weight in network_of(LAST).parameters())
    assert f"has {count:,} parameters" in finished.log and "params" not in finished.log
    assert "no_progress_bar" not in finished.log and "PgnModel" not in finished.log
    assert "--batch-size 8" in finished.log and "job: exact (the targets are short" in finished.log
    assert "numbers only from the source: 0.0% of the targets" in finished.log


def test_the_best_checkpoint_follows_the_loss_after_coverage_raises_it(notes):
    finished = run(f"fairseq-train {notes} {TINY} --coverage-weight 5 --patience 1 --max-epoch 3")
    before, *after = finished.logged("valid", "loss")
    assert len(after) == 2 and before < min(after)
    assert torch.load("checkpoints/checkpoint_best.pt")["extra_state"]["val_loss"] == min(after)


def test_given_no_limit_it_stops_when_validation_stops_improving(notes):
    assert len(run(f"fairseq-train {notes} {TINY} --lr 1e-9").logged("valid", "loss")) == 2 + 3


@pytest.mark.parametrize("flag, name", [("--eval-rouge", "rouge"), ("--eval-bleu", "bleu")])
def test_the_real_metric_picks_the_best_checkpoint(notes, flag, name):
    rate = "--lr 0.03 --warmup-updates 5 --batch-size 4 --batch-size-valid 3"
    finished = run(f"fairseq-train {notes} {TINY} {rate} --max-epoch 4 {flag} --tensorboard-logdir curves")
    scores = finished.logged("valid", name)
    sources, targets = zip(*make_pairs(7, 1), strict=True)
    report = score(
        pgn_fairseq.load("checkpoints/checkpoint_best.pt").generate(sources), [[t] for t in targets]
    )
    report["rouge"] = (report["rouge1"] + report["rouge2"] + report["rougeLsum"]) / 3
    assert min(scores) < max(scores) == pytest.approx(report[name], abs=0.01)
    assert finished.log.count("sample output:") == 3 * 4
    assert any(name.encode() in path.read_bytes() for path in Path("curves/valid").iterdir())


def test_the_papers_architecture_has_its_size_and_settings():
    words = [f"w{n}" for n in range(51_000)]
    pairs = [(" ".join(words[n : n + 500]), words[n]) for n in range(0, 51_000, 500)]
    prepare("data", train=pairs, valid=pairs[:1])
    run("fairseq-train data --arch pgn_gru_paper --max-update 1 --batch-size 1")
    cfg, model = torch.load(LAST, weights_only=True)["cfg"], pgn_fairseq.load(LAST)
    assert round(sum(weight.numel() for weight in network_of(LAST).parameters()) / 1e6, 1) == 21.6
    assert (cfg["optimizer"]["_name"], cfg["optimization"]["lr"]) == ("pgn_adagrad", [0.15])
    assert (model.spec.search.truncate_source_at, cfg["task"]["word_hiding"], network_of(LAST).read) == (
        400,
        0,
        None,
    )


def test_blocking_is_off_where_targets_repeat_themselves():
    pairs = [(f"song {n}", "la la la la") for n in range(9)]
    prepare("data", train=pairs, valid=pairs)
    run(f"fairseq-train data {TINY} --max-update 1")
    assert pgn_fairseq.load(LAST).spec.search.no_repeat_ngram_size == 0


def test_fine_tuning_keeps_the_weights_and_adds_the_new_corpuss_words(half_trained):
    pairs = [(f"a zebra and {n}", "zebra") for n in range(9)]
    prepare("data", train=pairs, valid=pairs)
    command = f"fairseq-train data --arch pgn_gru --finetune-from-model {half_trained} --lr 1e-9"
    run(f"{command} --max-update 1")
    assert "@ 2 updates" in run(f"{command} --max-update 2").log
    old, new = pgn_fairseq.load(half_trained), pgn_fairseq.load(LAST)
    assert new.spec.vocabulary == [*old.spec.vocabulary, "zebra"]
    assert_close(network_of(LAST).embedding[:-1], network_of(half_trained).embedding)


def test_training_starts_from_word_vectors(notes):
    Path("vectors.txt").write_text("monday 1 2 3 4\ninvoice 1 2 3 4.01\nthe -4 0 1 -2\n")
    run(f"fairseq-train {notes} {TINY} --max-update 1 --word-vectors vectors.txt")
    model = pgn_fairseq.load(LAST)
    monday, invoice, the = (
        network_of(LAST).embedding[model.spec.vocabulary.index(w), :4] for w in ("monday", "invoice", "the")
    )
    assert monday.dist(invoice) < 0.02 * monday.dist(the)


def test_an_impossible_flag_is_refused_without_a_traceback(notes):
    assert "--dropout is 1.0" in refusal(f"fairseq-train {notes} {TINY} --max-update 1 --dropout 1")


def test_another_architecture_trains_as_in_fairseq_and_decodes_with_its_task(notes):
    sizes = " ".join(
        f"--{side}-{size}-dim 8" for side in ("encoder", "decoder") for size in ("embed", "ffn-embed")
    )
    sizes += " --encoder-layers 1 --decoder-layers 1"
    flags = "--required-batch-size-multiple 1 --batch-size 8 --num-workers 0"
    trained = run(f"fairseq-train {notes} --arch transformer {sizes} --optimizer adam --max-update 1 {flags}")
    assert "TransformerModel(" in trained.log and "'no_progress_bar'" in trained.log
    assert "num. shared model params" in trained.log and not Path("checkpoints/training.lock").exists()
    assert "--task" in refusal(f"fairseq-generate {notes} --path {LAST}")
    decoded = run(f"fairseq-generate {notes} --path {LAST} --task translation --max-len-b 2 {flags}")
    assert len(decoded.lines("H")) == 21
