"""What a reader would mind, the baseline that needs no model, and the test between two systems."""

import pytest

from pgn_fairseq.errors import PgnError
from pgn_fairseq.scoring.baseline import Training, best_baseline
from pgn_fairseq.scoring.compare import compare
from pgn_fairseq.scoring.faults import FaultFinder
from pgn_fairseq.scoring.measures import JobMetric
from pgn_fairseq.scoring.printing import format_comparison, format_report
from pgn_fairseq.scoring.report import score
from pgn_fairseq.scoring.units import first_words
from pgn_fairseq.text.lines import join_fields

SOURCE = "Jane: the rooms 3-5 cost 10.50, says tom <n> Bob: I will ask Jane"


@pytest.mark.parametrize(
    ("text", "faults"),
    [
        ("Jane and Tom pay 10.50 for room 5.", {}),
        ("It costs 10.5 or 50.", {"invented_numbers": ["10.5", "50"]}),
        ("Mary will ask.", {"invented_names": ["Mary"]}),  # Known from another source.
        ("Bob will ask Zoe about it.", {"invented_names": ["Zoe"]}),
        ("Cheap Rooms for Mary and Friends", {"invented_names": ["Mary"]}),
        ("Bob has the the key.", {"doubled_words": ["the the"]}),
        ("Jane and jane", {"x_and_x": ["Jane and jane"], "repeated_words": ["jane"]}),
        ("Bob asks Jane. Jane and Jane's friend", {"repeated_words": ["jane", "jane"]}),
        ("It is in the box and it is in a bag", {"repeated_trigrams": ["it is in"]}),
        ("the theme <n> of <n> of", {}),
        ("谢谢 谢 大家", {}),
        ("वह आया आया", {"doubled_words": ["आया आया"], "repeated_words": ["आया"]}),
    ],
)
def test_each_fault_is_found_and_nothing_else(text, faults):
    found = FaultFinder.fit([SOURCE, "We met Mary there."], [[text]]).find(text, SOURCE)
    assert {key: words for key, words in found.items() if words} == faults


def test_a_word_in_most_references_is_no_content_word():
    finder = FaultFinder.fit([], [[f"der hund{n}"] for n in range(20)])
    assert finder.find("der hund sieht der hund")["repeated_words"] == ["hund"]


def test_faults_are_counted_for_outputs_and_for_every_reference():
    report = score(["pay 1 or 2", "pay 3"], [["pay 9", "pay", "pay now"], ["pay 3"]], ["pay", "pay 3"])
    assert report["faults"]["output"]["invented_numbers"] == {"count": 2, "texts": 1, "percent": 50}
    assert report["faults"]["reference"]["invented_numbers"] == {"count": 1, "texts": 1, "percent": 25}
    assert "invented number 1 50.0% 1 25.0%" in " ".join(format_report(report).split())


def test_without_sources_only_repeats_are_counted():
    faults = score(["go go 7"], [["go"]])["faults"]["output"]
    assert faults["doubled_words"]["count"] == 1
    assert "invented_numbers" not in faults


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        ("a b c d! e f! g h! i j", "the whole source"),
        ("a b c d", "the first sentence"),
        ("a b c d e f", "the first 2 sentences"),
        ("a b c", "the first 3 words"),
    ],
)
def test_the_baseline_is_the_best_way_to_cut_the_source(reference, name):
    report = score(["x"], [[reference]], ["a b c d! e f! g h! i j"])
    assert (report["baseline"]["name"], report["baseline"]["rouge1"]) == (name, 100)
    assert report["lead3"]["rouge1"] < 100
    assert name in format_report(report)


@pytest.mark.parametrize(
    ("sources", "references", "name"),
    [
        (["a b <n> c d", "e\nf\ng h"], ["c d", "g h"], "the last line"),
        ([join_fields(["a", "b c", "d"]), join_fields(["e", "f g", ""])], ["b c", "f g"], "field 2"),
        (["a", "b", "c"], ["no thanks", "no thanks", "yes"], "the commonest reference"),
        (["a"], ["stands once"], "the whole source"),
    ],
)
def test_other_baselines_are_the_last_line_a_field_and_a_constant(sources, references, name):
    assert score(references, [[text] for text in references], sources)["baseline"]["name"] == name


@pytest.mark.parametrize(
    ("job", "name"), [("summary", 'the field "text"'), ("exact", "the commonest training target")]
)
def test_the_jobs_metric_chooses_the_baseline(job, name):
    sources = [join_fields(["x y z", text]) for text in ("a b c d", "e f g h", "i j")]
    references = [["a b c d!"], ["e f g h!"], ["none"]]
    training = Training("none", {}, ["title", "text"])
    assert best_baseline(sources, references, JobMetric(job, references), training).name == name


def test_first_words_keep_the_text_as_typed():
    assert [first_words("Hi, Bob! 你好。", n) for n in (2, 3, 4)] == [
        "Hi, Bob",
        "Hi, Bob! 你",
        "Hi, Bob! 你好。",
    ]


def test_a_small_steady_gain_is_found_although_the_intervals_overlap():
    words = [f"w{n}" for n in range(40)]
    better, worse = ([" ".join(words[: n + extra]) for n in range(5, 35)] for extra in (1, 0))
    references = [[" ".join(words)]] * len(better)
    assert score(better, references)["intervals"]["rouge1"][0] < score(worse, references)["rouge1"]
    result = compare(worse, better, references)
    for key in result["settings"].keys() - {"exact", "cer"}:
        assert result[key]["differs"] and result[key]["interval"][1] < 0
    assert result["cer"]["difference"] > 0 and not result["exact"]["differs"]
    assert result["bleu"]["b"] == score(better, references)["bleu"]
    assert format_comparison(result).count("B is better") == 7  # Fewer character errors are better.


def test_three_wins_of_three_happen_by_chance_one_time_in_four():
    result = compare(["a b"] * 3, ["a x"] * 3, [["a b"]] * 3)["rouge1"]
    assert (result["difference"], result["differs"]) == (50, False)
    assert result["p"] == pytest.approx(2 / 2**3, abs=0.04)


def test_a_system_does_not_differ_from_itself():
    result = compare(["a b", "c"], ["a b", "c"], [["a b c"], ["c d"]])
    assert {(result[key]["p"], result[key]["interval"]) for key in result["settings"]} == {(1, (0, 0))}


def test_systems_with_different_numbers_of_outputs_are_refused():
    with pytest.raises(PgnError, match="2 outputs, but references for 1"):
        compare(["a"], ["a", "b"], [["a"]])


def test_a_long_word_is_searched_for_its_double_in_any_case():
    word = "firststaffassist" * 20
    finder = FaultFinder.fit([], [[word]])
    assert finder.find(f"{word}.")["doubled_words"] == []
    assert finder.find(f"{word} {word.upper()}")["doubled_words"] == [f"{word} {word.upper()}"]
