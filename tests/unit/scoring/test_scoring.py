"""ROUGE, BLEU and chrF agree with their libraries, and treat every script alike."""

import gzip
import threading
from statistics import fmean

import pytest
import sacrebleu
from hypothesis import given, settings
from hypothesis import strategies as st
from places import CORPORA
from rouge_score.rouge_scorer import RougeScorer

from pgn_fairseq import workers
from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring import measures
from pgn_fairseq.scoring.baseline import LEAD3
from pgn_fairseq.scoring.bleu import bleu_from_statistics, bleu_statistics, bleu_tokenizer
from pgn_fairseq.scoring.bootstrap import mean_interval
from pgn_fairseq.scoring.report import score
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores
from pgn_fairseq.scoring.units import repeated_ngram_rate, split_words
from pgn_fairseq.text.segmentation import split_sentences

SEE_2017 = CORPORA / "see2017"
OUTPUTS = ["The cat sat on a mat today.", "Dogs were barking at the old mill.", "It rains in Oslo."]
REFERENCES = [
    ["the cat sat on the mat today.", "A cat was on a mat.", "Today the cat sat down."],
    ["The dogs barked at the old mill."],
    ["It often rains in Oslo in May.", "In Oslo it rains a lot in May."],
]
ascii_texts = st.lists(
    st.sampled_from(["Running", "runs", "was", "dogs", "3.5km", "it's", "a_b", " ", " ", "\n", "-", "\t"]),
    max_size=25,
).map("".join)


@settings(max_examples=60, deadline=None)
@given(ascii_texts, ascii_texts)
def test_rouge_of_ascii_text_is_that_of_rouge_score(output, reference):
    expected = RougeScorer(ROUGE_KEYS, use_stemmer=True).score(reference, output)
    assert rouge_scores([output], [[reference]]) == [
        {key: 100 * expected[key].fmeasure for key in ROUGE_KEYS}
    ]


few_words = st.lists(st.sampled_from("abcd"), max_size=90).map(" ".join)


@given(few_words, st.lists(few_words, min_size=1, max_size=3))
def test_rouge_of_long_repetitive_lines_is_that_of_rouge_score(output, references):
    expected = RougeScorer(ROUGE_KEYS).score_multi(references, output)
    assert rouge_scores([output], [references]) == [{key: 100 * expected[key].fmeasure for key in ROUGE_KEYS}]


@pytest.mark.skipif(not SEE_2017.exists(), reason="needs the outputs of See et al. in ../shared/data/see2017")
def test_rouge_of_real_summaries_is_that_of_rouge_score():
    outputs, references = (
        gzip.decompress((SEE_2017 / name).read_bytes()).decode().split("\n")[:150]
        for name in ("pointer-gen-cov.txt.gz", "reference.txt.gz")
    )
    scorer = RougeScorer(ROUGE_KEYS, use_stemmer=True)
    expected = [
        scorer.score(reference.replace(" <n> ", "\n"), output.replace(" <n> ", "\n"))
        for output, reference in zip(outputs, references, strict=True)
    ]
    found = rouge_scores(outputs, [[reference] for reference in references])
    for key in ROUGE_KEYS:
        mean = fmean(100 * scores[key].fmeasure for scores in expected)
        assert fmean(scores[key] for scores in found) == pytest.approx(mean, abs=0.05)


@pytest.mark.parametrize("line_break", ["\n", " <n> "])
def test_sentence_order_costs_rouge_l_but_not_rouge_lsum(line_break):
    report = score([f"c d{line_break}a b"], [[f"a b{line_break}c d"]])
    assert (report["rouge1"], report["rougeL"], report["rougeLsum"]) == (100, 50, 100)


def test_a_line_break_is_no_word_for_bleu_or_chrf():
    report = score(["one two - <n> three four"], [["one two - three four"]])
    assert (report["bleu"], report["chrf"]) == pytest.approx((100, 100))


@pytest.mark.parametrize(
    "text",
    [
        "基于深度学习的文本摘要",
        "मैं आज किताब पढ़ रहा हूँ",
        "コーヒーをください",
        "ฉันชอบกินข้าว",
        "Я читаю новую книгу",
    ],
)
def test_identical_texts_score_100_in_any_script(text):
    report = score([text], [[text]])
    assert [report[key] for key in (*ROUGE_KEYS, "bleu", "chrf")] == pytest.approx([100] * 6)


def test_chinese_is_scored_by_character():
    (scores,) = rouge_scores(["我爱北京"], [["我爱南京"]])
    assert (scores["rouge1"], scores["rouge2"]) == pytest.approx((100 * 3 / 4, 100 * 1 / 3))


def test_words_that_differ_in_a_vowel_mark_or_an_accent_do_not_match():
    assert [scores["rouge1"] for scores in rouge_scores(["दिन", "Müller"], [["दान"], ["Möller"]])] == [0, 0]


def test_words_are_split_between_scripts_and_composed():
    assert split_words("用GPU训练2次。Cafe\u0301 ❤\ufe0f") == ["用", "gpu", "训", "练", "2", "次", "café"]


def test_rouge_takes_the_best_reference():
    assert rouge_scores(["a b"], [["x y", "a b c d", "a x y z"]])[0]["rouge1"] == pytest.approx(100 * 2 / 3)


@pytest.mark.parametrize("lowercase", [False, True])
def test_bleu_and_chrf_with_a_varying_number_of_references_are_those_of_sacrebleu(lowercase):
    streams = [[texts[index] if index < len(texts) else None for texts in REFERENCES] for index in range(3)]
    report = score(OUTPUTS, REFERENCES, lowercase=lowercase)
    assert report["bleu"] == sacrebleu.BLEU(lowercase=lowercase).corpus_score(OUTPUTS, streams).score
    assert report["chrf"] == sacrebleu.CHRF(lowercase=lowercase).corpus_score(OUTPUTS, streams).score
    assert f"nrefs:var|case:{'lc' if lowercase else 'mixed'}" in report["settings"]["bleu"]


def test_a_blank_reference_does_not_lift_the_brevity_penalty():
    long = "a b c d e f g h i j k l"
    assert score(["a b c d"], [[long, ""]])["bleu"] == score(["a b c d"], [[long]])["bleu"] < 20


def test_bleu_statistics_add_up_over_batches():
    parts = (slice(0, 1), slice(1, 1), slice(1, 3))
    batches = [bleu_statistics(OUTPUTS[part], REFERENCES[part], "13a") for part in parts]
    totals = [sum(column) for column in zip(*batches, strict=True)]
    assert bleu_from_statistics(totals) == score(OUTPUTS, REFERENCES)["bleu"] > 0


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ("The capital of China is written 北京 in Chinese.", "13a"),
        ("基于 Transformer 的摘要", "zh"),
        ("私は学生です", "char"),
        ("", "13a"),
    ],
)
def test_bleu_tokenizer_follows_the_script(reference, name):
    assert bleu_tokenizer([[reference]]) == name


def test_empty_texts_score_zero():
    report = score(["", "a"], [["a"], []])
    assert [report[key] for key in (*ROUGE_KEYS, "bleu", "chrf")] == [0] * 6


@pytest.mark.parametrize(
    ("output", "reference", "exact", "field_f1"),
    [
        ("[1.0, 2]", "[1,2]", 100, 100),
        ("[2, 1]", "[1, 2]", 0, 100),
        ("[true, false]", "[1, 0]", 0, 0),
        ('["1", "{}", []]', "[1, {}, []]", 0, 100 / 3),
    ],
)
def test_json_lists_are_scored_by_their_values_and_types(output, reference, exact, field_f1):
    report = score([output], [[reference]])
    assert (report["valid_json"], report["exact"], report["field_f1"]) == (
        100,
        exact,
        pytest.approx(field_f1),
    )


def test_interval_of_a_mean_is_about_two_standard_errors():
    standard_error = 0.5 / 400**0.5
    expected = (0.5 - 1.96 * standard_error, 0.5 + 1.96 * standard_error)
    assert mean_interval([0, 1] * 200) == pytest.approx(expected, abs=0.006)


def test_each_score_lies_inside_its_interval_and_reruns_agree():
    # One output is exact and the others are not, so that every score varies between the examples.
    outputs = [*OUTPUTS[:2], REFERENCES[2][0]]
    report = score(outputs, REFERENCES)
    assert list(report["intervals"]) == [*ROUGE_KEYS, "bleu", "chrf", "exact", "cer"]
    for key, (low, high) in report["intervals"].items():
        assert low < report[key] < high
    assert report == score(outputs, REFERENCES)


def test_repeats_are_counted_within_a_text_only():
    # Of the first text's five trigrams, the second "a b c" is a repeat. The other text has one trigram.
    assert repeated_ngram_rate(["a b c x a b c", "a b c"]) == pytest.approx(100 / 6)


def test_novel_ngrams_are_those_not_in_the_source():
    rates = score(["a b x c"], [["a"]], ["A b c"])["novel_ngrams"]["output"]
    assert (rates["1"], rates["2"]) == pytest.approx((25, 200 / 3))


@settings(derandomize=True)
@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_is_split_as_any_other_text_is(text):
    assert [*split_words(text), "é"] == split_words(f"{text} é")


class PatientWorkers(workers.Workers):
    """Its calls wait for the start of a worker, so that this process cannot finish the work first."""

    def __init__(self):
        super().__init__()
        self.has_tried = threading.Event()

    def _start_worker(self, function):
        super()._start_worker(function)
        self.has_tried.set()

    def _call_where_free(self, function, batch):
        assert self.has_tried.wait(60)
        return super()._call_where_free(function, batch)


@pytest.fixture
def useful_workers(monkeypatch):
    """The worker processes that have sent back a result. The work of any other is silently done here."""
    useful, ask = set(), workers._Worker.ask

    def ask_and_note(worker, question):
        succeeded, result = ask(worker, question)
        if result:
            useful.add(worker)
        return succeeded, result

    monkeypatch.setattr(workers._Worker, "ask", ask_and_note)
    monkeypatch.setattr(measures, "Workers", PatientWorkers)
    return useful


def test_other_processes_count_as_this_one_does(monkeypatch, useful_workers):
    sources = [f"Ann met Bob {n} times. Bob left. It rained {n % 7} days." for n in range(1000)]
    outputs, references = [source[:25] for source in sources], [[source[8:]] for source in sources]
    expected = score(outputs, references, sources)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(measures, "_FEWEST_FOR_WORKERS", 0)
    monkeypatch.setattr(measures, "_BATCH_SIZE", 30)
    assert score(outputs, references, sources) == expected
    assert len(useful_workers) == 2  # One counted for the scores, and one for the faults.


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. Doe paid 3.50 in the U.S. today.", '"Why?!"', "He didn't.", "Fine"],
        ["mr. doe left .", "he came back ."],
        ["वह आया।", "मैं गया।"],
    ],
)
def test_sentences_end_at_punctuation_but_not_at_titles_or_numbers(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_lead3_stops_after_three_sentences_or_lines():
    assert LEAD3.output("Ann: hi <n> Bob: 你好。再见！后来") == "Ann: hi\nBob: 你好。\n再见！"


@pytest.mark.parametrize(
    ("outputs", "references", "message"),
    [
        ([], [], "no outputs"),
        (["a"], [["a"], ["b"]], "1 outputs, but references for 2"),
        (["a"], ["a"], "list"),
    ],
)
def test_arguments_that_do_not_line_up_are_refused(outputs, references, message):
    with pytest.raises(PgnError, match=message):
        score(outputs, references)
