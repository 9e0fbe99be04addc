import math
import os
import re
import select
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import fmean

import pytest
import sacrebleu
import torch
from commands import TINY, refusal, run
from conftest import prepare
from demo_corpus import make_pairs
from tiny import network_of

import pgn_fairseq
from pgn_fairseq.limits import MAX_SOURCE_TOKENS
from pgn_fairseq.scoring.report import score
from pgn_fairseq.text.facts import invented_names

SOURCES, TARGETS = map(list, zip(*make_pairs(21, 2), strict=True))
TEXT = "".join(f"{source}\n" for source in SOURCES)


@pytest.fixture(scope="module")
def generate(notes, half_trained):
    return cache(lambda flags="": run(f"fairseq-generate {notes} --path {half_trained} {flags}"))


def test_every_entry_point_and_batch_size_gives_the_same_text(generate, notes, half_trained):
    outputs = generate().lines("D")
    assert len(outputs) == 21 and "<unk>" not in "".join(outputs)
    assert generate("--batch-size 1").lines("D") == outputs
    assert run(f"fairseq-interactive {notes} --path {half_trained}", TEXT).lines("D") == outputs
    assert run(f"pgn generate {half_trained} --batch-size 8", TEXT).out.splitlines() == outputs
    assert pgn_fairseq.load(half_trained).generate(SOURCES[::-1]) == outputs[::-1]
    assert generate(f"--path {half_trained}:{half_trained}").lines("D") == outputs


@pytest.mark.parametrize(
    "flags",
    [
        "--beam 1", "--min-len 20", "--max-len-b 3", "--max-len-a 0.1 --max-len-b 0", "--lenpen 3",
        "--length-penalty wu", "--end-margin 8", "--coverage-penalty 0.5", "--copy-bias 3",
        "--no-repeat-ngram-size 0", "--truncate-source-at 3", "--unkpen -20",
        "--ban for", "--prefix Zsófia", "--temperature 3", "--diversity-rate 0.9",
        "--beam 4 --diverse-beam-groups 2",
    ],
)  # fmt: skip
def test_a_search_flag_changes_the_result_alike_in_fairseq_and_in_python(generate, half_trained, flags):
    changed = generate(flags)
    assert changed.lines("H", 1) != generate().lines("H", 1)
    settings = {
        name.replace("-", "_"): value if value.isalpha() else (float if "." in value else int)(value)
        for name, value in re.findall(r"--(\S+) (\S+)", flags)
    }
    assert pgn_fairseq.load(half_trained).generate(SOURCES, **settings) == changed.lines("D")


@pytest.mark.parametrize("flags", ["--sampling", "--temperature 3", "--beam 4 --diverse-beam-groups 2"])
def test_fairseqs_other_searches_write_only_known_and_own_words(generate, half_trained, flags):
    other, known = generate(flags), set(pgn_fairseq.load(half_trained).spec.vocabulary[4:])
    assert other.lines("H") != generate().lines("H") and len(other.lines("H")) == 21
    for source, tokens in zip(SOURCES, other.lines("H"), strict=True):
        assert all(
            token.lower() in known or token.strip("￭").lower() in source.lower() for token in tokens.split()
        )


def test_a_model_kept_from_copying_invents_only_without_the_rule(generate, half_trained):
    free, held = (
        generate(f"--copy-bias -20 --min-len 9 {flag}").lines("D") for flag in ("--from-source none", "")
    )
    model = pgn_fairseq.load(half_trained)
    assert free == model.generate(SOURCES, copy_bias=-20, min_len=9, from_source="none")
    names = set(model.spec.words.names)
    invented = [any(map(invented_names, outputs, SOURCES, [names] * 21)) for outputs in (free, held)]
    assert invented == [True, False]


def test_an_explicit_flag_wins_though_it_equals_fairseqs_default(generate):
    longest = generate("--max-len-b 200 --min-len 150 --no-repeat-ngram-size 0 --beam 1").lines("H")
    assert min(len(line.split()) for line in longest) >= 150


def test_nbest_prefixes_and_soft_alignments(generate):
    finished = generate("--nbest 2 --prefix-size 2 --print-alignment soft")
    assert len(finished.lines("H")) == len(finished.lines("A")) == 42
    assert [line.split()[:2] for line in finished.lines("D")[::2]] == [text.split()[:2] for text in TARGETS]


def test_the_references_score_is_the_validation_likelihood(generate, notes, half_trained):
    scored = generate("--score-reference")
    assert scored.lines("D") == TARGETS
    nll = -fmean(float(value) for line in scored.lines("P") for value in line.split())
    validated = run(f"fairseq-validate {notes} --path {half_trained} --valid-subset test --log-format json")
    assert validated.logged("test", "nll_loss") == pytest.approx([nll], abs=2e-3)


def test_scores_are_those_of_sacrebleu_and_pgn_score(generate):
    outputs = generate().lines("D")
    assert (
        f"BLEU = {sacrebleu.corpus_bleu(outputs, [TARGETS]).score:.2f} "
        in generate("--scoring sacrebleu").out
    )
    rouge = score(outputs, [[target] for target in TARGETS])["rouge1"]
    assert f"ROUGE-1 = {rouge:.2f}," in generate("--scoring rouge").out


def test_shards_join_up_in_order(generate, half_trained):
    shards = [f"--num-shards 2 --shard-id {n}" for n in range(2)]
    assert [line for shard in shards for line in generate(shard).lines("D")] == generate().lines("D")
    joined = "".join(run(f"pgn generate {half_trained} {shard}", TEXT).out for shard in shards)
    assert joined.splitlines() == generate().lines("D")


def test_empty_long_and_odd_lines_keep_their_places(notes, half_trained):
    text = f"{SOURCES[0]}\n\n{'word ' * 3000}\na\rb\u2028c\x00\n{SOURCES[1]}"
    finished = run(f"pgn generate {half_trained} --truncate-source-at 100", text)
    first, empty, _, _, last = finished.out.split("\n")[:-1]
    assert [first, empty, last] == pgn_fairseq.load(half_trained).generate([SOURCES[0], "", SOURCES[1]])
    assert empty == "" and "input 3 was truncated" in finished.err
    assert run(f"fairseq-interactive {notes} --path {half_trained}", "a\n\nb\n").lines("D")[1] == ""
    assert "limit is 100,000" in refusal(
        f"pgn generate {half_trained} --truncate-source-at 0", stdin="a " * (MAX_SOURCE_TOKENS + 1)
    )


def test_a_checkpoint_decodes_a_folder_of_one_line_and_another_tokenizer(generate, half_trained, tmp_path):
    data = prepare(tmp_path / "data", "--tokenizer space", train=make_pairs(9, 5), valid=[("a", "b")],
                   test=[(SOURCES[0], TARGETS[0])])  # fmt: skip
    assert run(f"fairseq-generate {data} --path {half_trained}").lines("D") == generate().lines("D")[:1]


@pytest.mark.parametrize(
    "flags, reason",
    [
        ("--replace-unk", "unknown words are copied"),
        ("--lm-path x", "language model"),
        ("--beam 0", "at least 1"),
        ("--beam 2 --nbest 3", "needs a --beam"),
        ("--sampling --end-margin 1", "beam search only"),
        ("--gen-subset absent", 'no split "absent"'),
        ("--path absent.pt", "absent.pt: No such file"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(notes, half_trained, flags, reason):
    assert reason in refusal(f"fairseq-generate {notes} --path {half_trained} {flags}")


def test_an_ensemble_of_two_vocabularies_is_refused(notes, half_trained, scratch):
    run(f"fairseq-train {notes} {TINY} --max-update 1 --vocab-size 20")
    other = "checkpoints/checkpoint_last.pt"
    assert "differ in vocabulary" in refusal(f"fairseq-generate {notes} --path {half_trained}:{other}")
    assert "differ in vocabulary" in refusal(f"pgn average {half_trained} {other} --output mean.pt")


def test_averaged_weights_are_the_mean_and_decode(notes, half_trained, scratch):
    paths = [half_trained.with_name("checkpoint7.pt"), half_trained]
    run(f"pgn average {paths[0]} {paths[1]} --output mean.pt")
    a, b, mean = (network_of(path).v for path in [*paths, "mean.pt"])
    assert torch.allclose(mean, (a + b) / 2) and not torch.allclose(a, b)
    assert math.isfinite(float(run(f"fairseq-generate {notes} --path mean.pt").lines("H", 1)[0]))


def test_a_failed_run_leaves_the_old_output(half_trained, scratch):
    Path("out.txt").write_text("old")
    message = refusal(f"pgn generate {half_trained} --output out.txt", stdin=TEXT, file_size=200)
    assert "out.txt: File too large" in message
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("out.txt", "old")]


def test_fairseqs_results_file_appears_whole_or_not_at_all(notes, half_trained, scratch):
    command = f"fairseq-generate {notes} --path {half_trained} --results-path ."
    results = Path("generate-test.txt")
    run(command)
    before = results.read_text(encoding="utf-8")
    assert "BLEU" in before and "needs a --beam" in refusal(f"{command} --beam 1 --nbest 2")
    assert results.read_text(encoding="utf-8") == before


def test_a_typed_line_is_answered_before_the_next(generate, half_trained):
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "pgn_fairseq", "generate", half_trained]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE) as process:
        os.write(keyboard, f"{SOURCES[0]}\n".encode())
        answer = process.stdout.readline() if select.select([process.stdout], [], [], 120)[0] else b""
        process.kill()
    assert answer.decode() == generate().lines("D")[0] + "\n"


def test_pgn_needs_no_fairseq_and_a_closed_pipe_ends_it_quietly(half_trained):
    code = "import sys; from pgn_fairseq.apps.cli import main; status = main()"
    code += "; assert 'fairseq' not in sys.modules; sys.exit(status)"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, "generate", half_trained], **pipes) as process:
        process.stdout.close()
        assert (process.communicate(TEXT.encode())[1], process.returncode) == (b"", 141)
