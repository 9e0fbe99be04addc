"""The viewer's page, used in headless Chromium."""

import re
import shutil

import pytest

from pgn_fairseq.viewer.page import render_page
from pgn_fairseq.viewer.trace import OutputToken, SourceToken, Trace

sync_api = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")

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


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Open HTML as a local file. The test fails if the page logs an error or fetches anything."""
    page = browser.new_page(offline=True)
    path = tmp_path / "trace.html"
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and faults.append(request.url))

    def open_html(html):
        path.write_text(html, encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield open_html
    page.close()
    assert not faults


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
    assert "p_gen 0.90, 0% copied" in second.get_by_role("status").inner_text()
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
    words = ["</p></iframe><script>document.write(1)</script>", ' "><b>bold</b>', " &amp;", " <!--", " {x}'"]
    weights = [1.0] + [0.0] * len(words)
    trace = Trace(
        source=[*(SourceToken(word.strip(), word, True) for word in words), END],
        output=[OutputToken(word.strip(), word, True, 0.0, 1.0, weights) for word in words],
        text="".join(words),
        truncated=False,
    )
    page = show('<meta charset="utf-8">' + trace._repr_html_() if in_notebook else render_page([trace]))
    scope = page.frame_locator("iframe") if in_notebook else page
    assert scope.locator(".output").text_content() == trace.text
    assert scope.locator(".source").text_content() == trace.text + "end"
    scope.locator(".output .word").nth(1).hover()
    sync_api.expect(scope.get_by_role("status")).to_contain_text("<b>bold</b>")
    assert scope.locator("b").count() == 0
    assert scope.locator("script").count() == 1


def test_a_cut_source_and_an_empty_output_are_explained(show):
    page = show(render_page([Trace([END], [], "", truncated=True), VISIT]))
    page.get_by_label("show coverage").check()
    cut, whole = page.locator("article").all_inner_texts()
    assert "reads only this much" in cut
    assert "The output is empty" in cut
    assert "reads only this much" not in whole
