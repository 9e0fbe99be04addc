"""The viewer's page, used in headless Chromium."""

import re
from dataclasses import replace

import pytest
from browsing import DESK, MARKUP, PHONE, fits_the_width, uncovered
from echo import echo

from pgn_fairseq.text.tokenizers.word import WordTokenizer
from pgn_fairseq.viewer.page import render_page
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

END = SourceToken("</s>", "", False)
VISIT = Trace(
    source=[SourceToken("Zsófia", "Zsófia", True), SourceToken("came", " came", False), END],
    output=[
        OutputToken("Zsófia", "Zsófia", True, p_gen=0.1, copy_share=1.0, attention=[1.0, 0.0, 0.0]),
        OutputToken("visited", " visited", False, p_gen=0.9, copy_share=0.0, attention=[0.64, 0.36, 0.0]),
        OutputToken("<n>", "\n", False, p_gen=0.5, copy_share=0.4, attention=[0.0, 0.04, 0.96]),
    ],
    text="Zsófia visited\n",
    truncated=False,
)


def opacities(scope, selector, style):
    """How strongly each word is coloured, as the browser paints it."""
    values = scope.locator(selector).evaluate_all(f"all => all.map(word => getComputedStyle(word).{style})")
    channels = [re.search(r"rgba?\((.*?)\)", value)[1].split(",") for value in values]
    return pytest.approx([float(colour[3]) if len(colour) == 4 else 1 for colour in channels], abs=0.01)


def attention(scope):
    return opacities(scope, ".source .word", "backgroundImage")


def coverage(scope):
    return opacities(scope, ".source .word", "backgroundColor")


def test_output_words_are_shaded_by_their_copied_share(show):
    assert opacities(show(render_page([VISIT])), ".output .word", "backgroundColor") == [1, 0, 0.4]


def test_words_outside_the_vocabulary_are_underlined(show):
    words = show(render_page([VISIT])).locator("main .word")
    lines = words.evaluate_all("all => all.map(word => getComputedStyle(word).textDecorationLine)")
    assert lines == ["underline", "none", "none"] * 2


def test_pointing_at_a_word_lights_its_attention_in_its_own_example(show):
    page = show(render_page([VISIT, VISIT]))
    first, second = page.locator("article").all()
    second.get_by_text("visited").hover()
    assert attention(second) == [0.64**0.5, 0.36**0.5, 0]
    assert attention(first) == [0, 0, 0]
    assert "0% copied, p_gen 0.90" in second.get_by_role("status").inner_text()
    page.mouse.move(0, 0)
    assert attention(second) == [0, 0, 0]


def test_every_word_can_be_reached_by_keyboard(show):
    page = show(render_page([VISIT]))
    page.get_by_label("show coverage").focus()
    for key, p_gen in [("Tab", "0.10"), ("Tab", "0.90"), ("ArrowRight", "0.50"), ("ArrowLeft", "0.90")]:
        page.keyboard.press(key)
        assert f"p_gen {p_gen}" in page.get_by_role("status").inner_text()
    assert attention(page) == [0.8, 0.6, 0]
    page.keyboard.press("Escape")
    assert attention(page) == [0, 0, 0]


def test_coverage_is_the_attention_of_all_steps_or_of_those_before_the_chosen_word(show):
    page = show(render_page([VISIT]))
    assert coverage(page) == [0, 0, 0]
    page.get_by_label("show coverage").check()
    assert coverage(page) == [1, 0.4, 0.96]
    assert page.locator(".twice").get_attribute("title") == "coverage 1.64"
    page.get_by_text("visited").hover()
    assert coverage(page) == [1, 0, 0]


@pytest.mark.parametrize("in_notebook", [False, True])
def test_markup_in_a_text_stays_text(show, in_notebook):
    words = MARKUP
    weights = [1.0] + [0.0] * len(words)
    trace = Trace(
        source=[*(SourceToken(word.strip(), word, True) for word in words), END],
        output=[OutputToken(word.strip(), word, True, 0.0, 1.0, weights) for word in words],
        text="".join(words),
        truncated=False,
        warnings=words,
    )
    page = show('<meta charset="utf-8">' + trace._repr_html_() if in_notebook else render_page([trace]))
    scope = page.frame_locator("iframe") if in_notebook else page
    assert scope.locator(".output").text_content() == trace.text
    assert scope.locator(".source").text_content() == trace.text
    scope.locator(".output .word").nth(1).hover()
    scope.get_by_role("status").filter(has_text="<b>bold</b>").wait_for()
    assert scope.locator("b").count() == 0
    assert scope.locator("script").count() == 1


def test_a_cut_source_and_an_empty_output_are_explained(show):
    page = show(render_page([Trace([END], [], "", truncated=True), VISIT]))
    page.get_by_label("show coverage").check()
    cut, whole = page.locator("article").all_inner_texts()
    assert "some of it was left out" in cut
    assert "The output is empty" in cut
    assert "left out" not in whole


def test_the_notes_on_truncation_say_how_much_was_left_out_and_on_which_side(show):
    model = echo(truncate_source_at=3)
    cut_end, whole = model.trace("a b c d e"), model.trace("a b c")
    assert (cut_end.left_out_before, cut_end.left_out_after, whole.left_out_after) == (0, 2, 0)
    page = show(render_page([cut_end, replace(cut_end, left_out_before=1200), whole]))
    sources = page.locator("section:has(.source)").all_inner_texts()
    assert [re.split(r"\n+", source.strip())[1:] for source in sources] == [
        ["a b c", "The model did not read the last 2 of the input's 5 tokens."],
        [
            "The model did not read the first 1,200 of the input's 1,205 tokens.",
            "a b c",
            "The model did not read the last 2 of the input's 1,205 tokens.",
        ],
        ["a b c"],
    ]


def copying(source, output, places=None):
    """A trace in which each output token is copied from its first place, or evenly from `places`."""
    tokenizer = WordTokenizer()
    read, written = tokenizer.encode(source), tokenizer.encode(output)

    def weights(token):
        attended = places or [read.index(token)]
        return [(position in attended) / len(attended) for position in range(len(read) + 1)]

    return Trace(
        [*map(SourceToken, read, tokenizer.pieces(read), [False] * len(read)), END],
        [
            OutputToken(token, text, False, 0.1, 0.96, weights(token))
            for token, text in zip(written, tokenizer.pieces(written), strict=True)
        ],
        output,
        truncated=False,
    )


LONG = copying(" ".join(f"w{n}" for n in range(1500)), " ".join(f"w{n}" for n in range(1499, 0, -10)))


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_a_chosen_word_and_its_place_in_a_long_source_are_in_view_together(show, device):
    page = show(render_page([LONG, LONG, VISIT]), **device)
    article = page.locator("#example-2")

    def both_show(word):
        places = article.get_by_text(word, exact=True).all()
        return len(places) == 2 and all(map(uncovered, [*places, article.get_by_role("status")]))

    for word in ("w1499", "w9", "w759"):
        target = article.locator(".output").get_by_text(word, exact=True)
        (target.tap if device is PHONE else target.click)()
        assert both_show(word)
    for key, word in [("ArrowRight", "w749"), ("Shift+Tab", "w759"), ("p", None), ("n", "w1499")]:
        page.keyboard.press(key)
        assert word is None or both_show(word)
    assert fits_the_width(page)


def test_pointing_scrolls_the_source_and_leaves_the_output_where_it_is(show):
    page = show(render_page([LONG]))
    place, word = page.get_by_text("w1399", exact=True).all()
    before = word.bounding_box()
    assert not uncovered(place)
    word.hover()
    assert uncovered(place) and word.bounding_box() == before


def scroll_to(page, y):
    """Scroll, and wait until the page has had the event."""
    page.evaluate("y => { scrollTo(0, y); return new Promise(requestAnimationFrame); }", y)


def point_at(page, word):
    """Unlike `hover`, this never scrolls the page."""
    box = word.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def numbered_words(numbers):
    return " ".join(f"w{number}" for number in numbers)


@pytest.mark.parametrize(
    ("source", "output", "word", "output_top"),
    [
        (range(1500), [1499, 3], "w1499", 600),
        (range(150), [149, 3], "w149", 650),
        (range(1500), [*range(100, 250), 0], "w0", -200),
        (range(3), [1] * 250 + [2], "w2", -150),
    ],
    ids=["the end", "a source that needs no scrolling", "the start", "a short source"],
)
def test_pointing_shows_an_origin_whose_box_is_partly_outside_the_window(
    show, source, output, word, output_top
):
    trace = copying(numbered_words(source), numbered_words(output))
    page = show(render_page([VISIT] * 6 + [trace] + [VISIT] * 6), **DESK)
    article, following = page.locator("#example-7"), page.locator("#example-8")
    scroll_to(page, article.locator(".output").bounding_box()["y"] - output_top)
    origin, written = article.get_by_text(word, exact=True).all()
    before = written.bounding_box(), following.bounding_box()
    point_at(page, written)
    assert uncovered(origin) and (written.bounding_box(), following.bounding_box()) == before
    scroll_to(page, 0)
    assert not article.locator(".source").get_attribute("style")  # No blank room is left behind.


def tab_stops(page, key, count):
    """The next stops in the page. Between its two ends the focus may visit the browser's own controls."""
    name = """() => {
        const focused = document.activeElement;
        return focused === document.body ? null : focused.id || focused.textContent;
    }"""
    stops = []
    for _ in range(count + 5):
        if len(stops) < count:
            page.keyboard.press(key)
            if stop := page.evaluate(name):
                stops.append(stop)
    return stops


@pytest.mark.parametrize("height", [720, 300])
def test_tab_passes_every_control_and_word_in_order_and_leaves_the_page_both_ways(show, height):
    traces = [copying("a b", "a b"), copying("c", "c"), copying("d", "d")]
    page = show(render_page(traces), viewport={"width": 1280, "height": height})
    stops = ["How to read this", "coverage", "go-to", "Source 1", "a", "b", "Source 2", "c", "Source 3", "d"]
    assert tab_stops(page, "Tab", len(stops) + 1) == [*stops, stops[0]]
    assert tab_stops(page, "Shift+Tab", len(stops) + 1) == [*reversed(stops), stops[-1]]


@pytest.mark.parametrize("device", [DESK, PHONE], ids=["desk", "phone"])
def test_using_the_bar_leaves_the_page_where_it_is(show, device):
    page = show(render_page([VISIT] * 30), **device)
    scroll_to(page, 2000)
    for control in (page.locator("header .key"), page.locator("#coverage"), page.locator("#go-to")):
        point_at(page, control)
        page.mouse.down()
        page.mouse.up()
        assert page.evaluate("scrollY") == 2000
    for key in ("1", "2", "Backspace", "ArrowUp", "Shift+Tab", "Space", "Tab"):
        page.keyboard.press(key)
        assert page.evaluate("new Promise(done => requestAnimationFrame(() => done(scrollY)))") == 2000
    assert page.locator("#coverage").is_checked()
    page.keyboard.press("Tab")
    assert uncovered(page.locator(".active")) and page.evaluate("scrollY") > 1700


def test_a_number_that_is_no_example_gets_a_notice(show):
    page = show(render_page([VISIT] * 12), viewport={"width": 320, "height": 600})
    notice, go_to = page.get_by_role("alert"), page.get_by_label("go to")
    for number in ("13", "0", "1.5", ""):
        go_to.fill(number)
        page.keyboard.press("Enter")
        assert notice.inner_text() == "The examples go from 1 to 12." and uncovered(notice)
    go_to.fill("12")
    page.keyboard.press("Enter")
    assert notice.inner_text() == ""
    page.keyboard.press("n")
    assert notice.inner_text() == "There is no next example." and uncovered(notice) and fits_the_width(page)


@pytest.mark.parametrize("text", ["王小明 has agreed", "😀😀 ok🙂", "a\tb\xa0c", "用 GPU算 (Hi, Zoë!)"])
def test_the_text_is_as_typed_and_the_browser_finds_it(show, text):
    page = show(render_page([copying(f"{text}\n\nend", text)]))
    assert page.locator(".source").text_content() == f"{text}\n\nend"
    assert page.locator(".output").inner_text() == text
    assert page.evaluate("text => [find(text), find(text), find(text)]", text) == [True, True, False]


def test_each_line_has_its_own_direction_and_the_arrow_keys_follow_it(show):
    text = "مرحبا بكم!\nHello there!"
    page = show(render_page([copying(text, text)]))
    for side in (".source", ".output"):
        left = [
            page.locator(side).get_by_text(word).bounding_box()["x"] for word in text.replace("!", "").split()
        ]
        assert left[0] > left[1] > left[3] > left[2]
    for start, key, reached in [("مرحبا", "ArrowLeft", "بكم"), ("Hello", "ArrowRight", "there")]:
        page.locator(".output").get_by_text(start).click()
        page.keyboard.press(key)
        assert page.locator(".active").inner_text() == reached


def test_the_parts_of_a_long_input_keep_their_lines(show):
    parts = [SourceToken("مرحبا", "مرحبا", False), END, SourceToken("Hi", "\n\nHi", False), END]
    page = show(render_page([Trace(parts, [], "", truncated=False)]))
    assert page.locator(".source").text_content() == "مرحبا\n\nHi"
    first, last = (page.get_by_text(word, exact=True).bounding_box() for word in ("مرحبا", "Hi"))
    assert first["x"] > last["x"] + 300 and last["y"] - first["y"] == pytest.approx(2 * 28, abs=2)


def test_any_of_200_examples_is_a_few_keys_or_a_link_away(show):
    page = show(render_page([VISIT] * 100 + [Trace([END], [], "", False)] + [VISIT] * 99))

    def focused():
        assert uncovered(page.locator("article:focus-within h2").first)
        return int(page.locator("article:focus-within").get_attribute("id").removeprefix("example-"))

    page.get_by_label("go to").fill("100")
    for key, number in [("Enter", 100), ("n", 101), ("n", 102), ("p", 101), ("p", 100)]:
        page.keyboard.press(key)
        assert focused() == number
        page.wait_for_url(f"**#example-{number}")
    page.locator("#example-50").evaluate("article => article.scrollIntoView()")  # As PageDown does, at once.
    page.keyboard.press("Tab")
    assert focused() == 50
    link = page.get_by_role("link", name="Source 157").evaluate("link => link.href")
    page.goto("about:blank")
    page.goto(link)
    assert focused() == 157


def test_the_choice_outlives_ticking_coverage(show):
    page = show(render_page([VISIT]))
    page.get_by_text("visited").click()
    page.get_by_label("show coverage").check()
    assert attention(page) == [0.8, 0.6, 0] and coverage(page) == [1, 0, 0]
    page.get_by_role("status").click()
    assert attention(page) == [0, 0, 0]


def test_attention_is_summed_over_the_places_of_a_word_in_any_case(show):
    page = show(render_page([copying("a contract b CONTRACT contract", "Contract b", places=[1, 2, 3, 4])]))
    for word, expected in [
        ("Contract", "75% of its attention is on “contract” (3 places)"),
        ("b", "25% of its attention is on “b”, 75% on “contract” (3 places)"),
    ]:
        page.locator(".output").get_by_text(word, exact=True).hover()
        assert re.sub("[\u2068\u2069]", "", page.get_by_role("status").inner_text()).endswith(expected)


def test_forced_colours_keep_copying_attention_and_coverage_apart(show):
    same = Trace(
        [SourceToken("a", " a", False)] * 3,
        [OutputToken("a", " a", False, 0.5, share, [1, 0, 0]) for share in (1, 0, 0, 1)],
        " a a a a",
        truncated=False,
    )
    page = show(render_page([same]), forced_colors="active")

    def looks(side):
        styles = "all => all.map(w => getComputedStyle(w)).map(s => [s.backgroundColor, s.borderTopWidth])"
        return page.locator(f"{side} .word").evaluate_all(styles)

    copied, generated, *_ = looks(".output")
    assert copied[0].startswith("rgb(") and generated[0].endswith(", 0)")  # Opaque, and clear.
    page.get_by_label("show coverage").check()
    covered, plain, _ = looks(".source")
    page.locator(".output .word").first.click()
    attended = looks(".source")[0]
    assert plain != covered != attended != plain


def test_confidence_warnings_and_the_terms_are_put_in_plain_words(show):
    warned = replace(VISIT, confidence=0.432, warnings=["length_cap", "dropped", "malformed"])
    page = show(render_page([warned, replace(VISIT, confidence=0.9, job="exact"), VISIT]))
    tuned, exact, untuned = page.locator("article").all_inner_texts()
    for words in ("Confidence 0.43", "ROUGE-L", "may be cut off", "has lost a word", "leaves a bracket"):
        assert words in tuned
    assert "exactly right is about 90%" in exact and "ROUGE-L" not in exact
    assert "Confidence" not in untuned and "cannot tell how good" in untuned
    page.get_by_text("How to read this").click()
    assert all(
        f"{term} is " in page.locator(".legend").inner_text() for term in ("Attention", "Coverage", "p_gen")
    )
