"""What the training pairs decide."""

import json
import random
from types import SimpleNamespace

import pytest

from pgn_fairseq.data.corpus import HeldTexts, Split, full_pairs
from pgn_fairseq.data.defaults import training
from pgn_fairseq.data.defaults.job import derive_job
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.data.defaults.search_rules import word_lists
from pgn_fairseq.data.defaults.tokens import label_fields, needs_characters, whole_literals
from pgn_fairseq.data.defaults.translator_layout import derive_layout
from pgn_fairseq.plugin.new_spec import derived_spec
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.symbols import EOS, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers.base import TextOptions
from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.text.vocabulary import Lexicon

NUMBERS = ["one", "two", "three", "four", "five"]


def made(pair, count=200):
    rng = random.Random(0)

    def words(least, most):
        return ["".join(rng.choices("abcdefgh", k=3)) for _ in range(rng.randint(least, most))]

    return [pair(rng, words) for _ in range(count)]


def spec_of(pairs, job=None, writes_json=False):
    tokenizer = WordTokenizer(TextOptions(reads_plainly=True, literals=KINDS, writes_json=writes_json))
    lexicon = Lexicon(SPECIAL_WORDS)
    sources = HeldTexts([[*lexicon.ids(tokenizer.encode(source)), EOS] for source, _ in pairs])
    targets = HeldTexts([[*lexicon.ids(tokenizer.encode_target(target)), EOS] for _, target in pairs])
    split = Split(sources, targets)
    corpus = CorpusProfile(split, full_pairs(split, ""), lexicon.all_words(), tokenizer)
    spec = ModelSpec(
        NetworkConfig(),
        [*SPECIAL_WORDS, "youtube", "￭'￭", "with", "at"],
        tokenizer.settings(),
        SearchSettings(),
    )
    flags = SimpleNamespace(
        job=job or derive_job(corpus.texts).kind, truncate_side=None, truncate_source_at=None
    )
    return derived_spec(spec, flags, False, lambda cut, side: corpus)


def title(rng, words):
    body, name, number = words(20, 40), rng.choice(["Anna", "Bob", "Cleo"]), rng.randint(1, 999)
    wording = " ".join(sorted({*body[:3], *words(1, 1)}))
    return f"{' '.join(body)} with {name} at {number}.", f"{wording} {name} {number}"


def translation(rng, words):
    body, number = words(4, 20), rng.randint(1, 9)
    return f"{' '.join(body)} {number}.", f"{' '.join(word + 'x' for word in body)} {number}."


def digits(rng, words):
    source, target = translation(rng, words)
    number = rng.randrange(5)
    return f"{NUMBERS[number]} {source}", f"{number + 11} {target}"


def request(rng, words):
    name, room = " ".join(words(1, 2)), rng.randint(1, 99)
    return f"book room {room} for {name}", json.dumps({"room_1": room, "guest_name": name})


def word_form(rng, words):
    stem, case = "".join(words(2, 3)), rng.choice(["DAT", "GEN"])
    return f"{stem} ␟ N;{case}", stem + {"DAT": "en", "GEN": "es"}[case]


def last_turn(rng, words):
    history, turn = words(15, 30), " ".join(words(3, 6))
    return f"{' '.join(history)}\n{turn} it", f"{turn} the {history[-1]}"


@pytest.mark.parametrize(
    "pair, job",
    [
        (title, "summary"),
        (translation, "translation"),
        (request, "exact"),
        (word_form, "exact"),
        (last_turn, "exact"),
    ],
)
def test_the_kind_of_job_follows_from_the_pairs(pair, job):
    assert derive_job(made(pair, 1000)).kind == job


def test_a_given_job_wins():
    assert spec_of(made(title), job="exact").search.no_repeat_ngram_size == 0


def test_titles_take_numbers_and_names_from_the_source_and_repeat_no_word():
    search = spec_of(made(title, 1000)).search
    assert (search.from_source, search.no_repeat_ngram_size, search.keep) == ("numbers,names", 1, "none")
    assert search.repeats_follow_source and search.min_len > 1


@pytest.mark.parametrize("pair", [translation, request, last_turn])
def test_outside_summaries_repeats_and_the_least_length_are_free(pair):
    search = spec_of(made(pair), writes_json=pair is request).search
    assert (search.no_repeat_ngram_size, search.min_len) == (0, 1) and search.most_copies


def test_a_translator_doubles_no_word_if_many_targets_show_that_none_is_doubled():
    def plain(rng, words):
        return translation(rng, lambda *lengths: sorted(set(words(*lengths))))

    def doubling(rng, words):
        source, target = plain(rng, words)
        return source, f"very very {target}" if rng.random() < 0.02 else target

    corpora = made(plain, 1200), made(doubling, 1200), made(plain)
    assert [spec_of(pairs).search.most_copies for pairs in corpora] == [1, 2, 2]


def test_a_summarizer_reads_as_far_as_it_was_taught_and_a_translator_splits_and_keeps():
    summaries, translations = spec_of(made(title), "summary").search, spec_of(made(translation)).search
    assert (summaries.truncate_source_at, summaries.sentences_at_once) == (45, 0)
    assert (translations.truncate_source_at, translations.sentences_at_once) == (0, 1)
    assert translations.kinds_to_keep and "url" in translations.kinds_to_keep


def test_a_long_source_loses_the_end_that_matters_less():
    assert [spec_of(made(pair)).search.truncate_side for pair in (last_turn, title)] == ["start", "end"]


def test_a_rule_may_forbid_one_target_in_two_hundred_and_no_more():
    def source_kinds(exceptions):
        return spec_of(made(translation, 1000 - exceptions) + made(digits, exceptions)).search.source_kinds

    assert "numbers" in source_kinds(5) and "numbers" not in source_kinds(6)


def test_a_kind_that_the_targets_drop_need_not_be_kept():
    kept = spec_of([(f"{source} 🙂", target) for source, target in made(translation)]).search.kinds_to_keep
    assert "emoji" not in kept and "number" in kept


def test_where_targets_reword_their_literals_a_rare_kind_is_judged_by_its_own_pairs():
    def kept(pairs):
        rare = [(f"{source} V8 and V8", f"{target} V8") for source, target in pairs[:3]]
        return spec_of(pairs + rare).search.kinds_to_keep

    pairs = made(translation, 1000)
    assert "id" in kept(pairs)
    assert {"id", "url"} & set(kept([(source, target[:-3]) for source, target in pairs])) == {"url"}


def test_a_summary_never_invents_a_number_even_if_its_writers_do():
    pairs = [(source, f"{target} of 2001") for source, target in made(title)]
    assert "numbers" in spec_of(pairs, "summary").search.source_kinds


def test_the_keys_of_json_are_neither_numbers_nor_names():
    assert spec_of(made(request), writes_json=True).search.from_source == "numbers,names"


def test_one_freak_pair_moves_no_default():
    pairs = made(title, 400)
    assert spec_of([*pairs, ("ab " * 20_000, "la " * 2000)]).search == spec_of(pairs).search


def test_a_few_targets_that_loop_leave_blocking_on():
    pairs, loop = made(title), "the bus was late " * 6
    assert spec_of(
        pairs + [(source, loop) for source, _ in pairs[:10]], "summary"
    ).search.no_repeat_ngram_size


def test_a_word_that_targets_only_ever_copy_is_held_to_the_source():
    def rewriting(rng, words):
        who, body = rng.choice(["he", "she", "they"]), " ".join(words(5, 9))
        return f"the {body} and {who} left", f"The {body}. Then {who} left."

    assert word_lists(made(rewriting)).names == ["he", "she", "they"]


@pytest.mark.parametrize("cased", [str, str.title])
def test_names_include_speakers_but_not_the_words_of_titles(cased):
    source, target = "Tom: we met Ann and I ran.\nSo we did, so there.", "Tom and Ann report a meeting"
    assert word_lists([(source, cased(target))]).names == ["ann", "tom"]


def test_the_targets_own_wording_is_no_name():
    pairs = [(source, f"From Acme Support: {target}") for source, target in made(title)]
    assert word_lists(pairs).names == ["anna", "bob", "cleo"]


def test_the_targets_show_how_copied_words_are_spelled():
    def headline(rng, words):
        word = "".join(words(3, 3))
        return f"see {word} on youtube at ３", f"See {word.title()} on YouTube at 3"

    style = spec_of(made(headline)).spelling
    assert (style.case_changes, style.respelled) == (["lower to title"], ["full width"])
    assert "YouTube" in style.spellings
    style = spec_of(made(title)).spelling
    assert (style.case_changes, style.respelled) == ([], [])
    assert spec_of(made(translation)).spelling.respelled == ["full width"]


def test_slips_in_the_targets_do_not_respell_what_is_copied():
    rare = ["Forum", "Tiber", "Senate", "Circus"]
    pairs = [(f"the Airport of town {n}", f"Town {n} has an Airport") for n in range(100)]
    pairs[0] = ("the Airport of Rome", "Rome has an AIrport")
    pairs[1:5] = [(f"the {name} of Rome", f"Rome has a {name[:2].upper()}{name[2:]}") for name in rare]
    pairs[5:11] = [(f"the Z{letter}x of Rome", f"Rome has a Z{letter}x") for letter in "abcdef"]
    style = spec_of(pairs).spelling
    assert "AIrport" not in style.spellings and "title to mixed" not in style.case_changes


def test_a_rare_spelling_of_a_mark_is_not_the_usual_one():
    def spellings(plain, curly):
        pairs = [("a b", "x'y")] * plain + [("a b", "x’y")] * curly
        return spec_of(pairs).spelling.spellings

    assert (spellings(9, 1), spellings(1, 9)) == ([], ["￭’￭"])


def test_the_familiar_lengths_are_those_of_the_sources():
    known = spec_of(made(title)).statistics
    assert (known.shortest, known.longest, known.most_sentences) == (25, 45, 1)
    assert known.common_words[:2] == ["with", "at"]


def test_only_brackets_that_the_targets_close_must_be_closed():
    pairs = [(source, f"1) it's [{target}]") for source, target in made(title)]
    assert spec_of(pairs).brackets == ["[]"]


def test_the_sources_show_which_dots_end_nothing_and_what_names_the_task():
    pairs = [(f">>en<< Sie feiert den {n}. Geburtstag im Garten.", f"She turns {n}.") for n in range(2, 30)]
    layout = derive_layout(pairs)
    assert (layout.language, layout.inner_dots, layout.leads) == ("de", ["0"], [">>en<<"])


def test_characters_are_taken_where_words_are_out_of_reach():
    assert needs_characters(made(word_form, 1000)) and label_fields(made(word_form, 1000), 2) == [1]
    assert not any(needs_characters(made(pair, 2500)) for pair in (title, translation, last_turn))


def test_a_kind_that_the_targets_take_apart_is_no_literal():
    pairs = [(f"due 2024-03-{day} at a@b.example", f"{day} March 2024, a@b.example") for day in range(10, 29)]
    assert set(KINDS) - set(whole_literals(pairs, "exact")) == {"date"}


@pytest.mark.parametrize(
    ("updates", "for_bleu", "for_exact"), [(20, 15, 15), (100, 3, 8), (300, 3, 5), (900, 3, 3)]
)
def test_exact_match_gets_more_patience_unless_epochs_are_long(updates, for_bleu, for_exact):
    def patience(metric):
        args = SimpleNamespace(best_checkpoint_metric=metric, maximize_best_checkpoint_metric=True)
        return training._patience(args, updates)

    assert (patience("bleu"), patience("exact")) == (for_bleu, for_exact)
