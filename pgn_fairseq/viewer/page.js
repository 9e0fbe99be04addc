"use strict";

const coverageBox = document.getElementById("coverage");
const goTo = document.getElementById("go-to");
const ATTENDED_TWICE = 1.5;

const percent = (share) => `${Math.round(100 * share)}%`;
const all = (scope, selector) => [...scope.querySelectorAll(selector)];
const outputWordAt = (event) => event.target.closest?.(".output .word") ?? null;
const choosable = (article) => all(article, ".output .word[tabindex]");
const strongest = (places, weights) => places.reduce((best, at) => (weights[at] > weights[best] ? at : best));

// What one word shows

function attentionOf(word) {
  const scale = Number(word.closest("article").dataset.attentionScale);
  return word.dataset.attention.split(",").map((weight) => weight / scale);
}

// Attention summed over the steps before `word`, or over all steps if there is none.
function coverageBefore(article, word, length) {
  const sums = new Array(length).fill(0);
  for (const earlier of all(article, ".output .word")) {
    if (earlier === word) break;
    attentionOf(earlier).forEach((weight, position) => (sums[position] += weight));
  }
  return sums;
}

// Each word of the source with its places and their attention: the written one, and the one most looked at.
function origins(word, source, attention) {
  const words = new Map();
  source.forEach((span, position) => {
    if (!words.has(span.dataset.word)) words.set(span.dataset.word, { places: [], sum: 0 });
    words.get(span.dataset.word).places.push(position);
    words.get(span.dataset.word).sum += attention[position];
  });
  const top = [...words.values()].reduce((best, other) => (other.sum > best.sum ? other : best));
  return { own: words.get(word.dataset.word), top };
}

function nameOf(span) {
  if (span.classList.contains("break")) return "a line break";
  if (span.classList.contains("end")) return "the end of the source";
  if (!span.textContent.trim()) return { "": "a join of two words", "\t": "a tab" }[span.textContent] ?? "a space";
  // U+2068 and U+2069 keep a right-to-left word from reordering the figures around it.
  return `“\u2068${span.textContent}\u2069”`;
}

function describe(word, source, attention) {
  const facts = [`${percent(word.dataset.copyShare)} copied`, `p_gen ${Number(word.dataset.pGen).toFixed(2)}`];
  if (word.classList.contains("unknown")) facts.push("outside the vocabulary");
  const { own, top } = origins(word, source, attention);
  const where = ({ places }) =>
    nameOf(source[strongest(places, attention)]) + (places.length > 1 ? ` (${places.length} places)` : "");
  const first = own ?? top;
  const more = first === top ? "" : `, ${percent(top.sum)} on ${where(top)}`;
  return `${nameOf(word)}: ${facts.join(", ")}\n${percent(first.sum)} of its attention is on ${where(first)}${more}`;
}

function paint(article) {
  const word = article.contains(shown) ? shown : null;
  const source = all(article, ".source .word");
  const attention = word ? attentionOf(word) : [];
  const peak = attention.reduce((most, weight) => Math.max(most, weight), 0);
  const coverage = coverageBox.checked ? coverageBefore(article, word, source.length) : [];
  source.forEach((span, position) => {
    const [weight, covered] = [attention[position] ?? 0, coverage[position] ?? 0];
    // The square root keeps attention that is spread over many words visible.
    span.style.setProperty("--attention", Math.sqrt(weight));
    span.style.setProperty("--coverage", Math.min(covered, 1));
    // Forced colours have no shades, so they go by these two classes.
    span.classList.toggle("attended", weight > peak / 4);
    span.classList.toggle("covered", covered >= 0.5);
    span.classList.toggle("twice", covered > ATTENDED_TWICE);
    span.title = coverageBox.checked ? `coverage ${covered.toFixed(2)}` : "";
  });
  const readout = article.querySelector(".readout");
  readout.textContent = word ? describe(word, source, attention) : readout.dataset.hint;
}

// Keeping things in view

const belowTheBar = () => parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);

function inView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > belowTheBar() && top < innerHeight;
}

// Only the source's own box scrolls, so the output stays under the pointer.
function revealOrigin(word) {
  const pane = word.closest("article").querySelector(".source");
  const [source, attention] = [all(pane, ".word"), attentionOf(word)];
  const { own, top: most } = origins(word, source, attention);
  const { places } = own && word.classList.contains("copied") ? own : most;
  const place = source[strongest(places, attention)].getBoundingClientRect();
  const box = pane.getBoundingClientRect();
  const [top, bottom] = [Math.max(box.top, belowTheBar()), Math.min(box.bottom, innerHeight)];
  if (place.top < top || place.bottom > bottom) pane.scrollTop += (place.top + place.bottom - top - bottom) / 2;
}

function revealPair(word) {
  const article = word.closest("article");
  for (const part of [article.querySelector(".readout"), article.querySelector("section"), word]) {
    part.scrollIntoView({ block: "nearest" });
  }
  revealOrigin(word);
}

// Choosing a word. One that is pointed at is shown in place of the chosen one, until the pointer leaves it.

let chosen = null;
let shown = null;

function show(word) {
  if (word === shown) return;
  const changed = [shown, word].filter((span) => span?.isConnected);
  shown = word;
  for (const span of changed) span.classList.toggle("active", span === word);
  new Set(changed.map((span) => span.closest("article"))).forEach(paint);
  if (word?.isConnected) revealOrigin(word);
}

function choose(word) {
  chosen = word;
  show(word);
}

// A move, since scrolling also brings words under a pointer that rests.
document.addEventListener("pointermove", (event) => {
  if (event.pointerType !== "touch" && outputWordAt(event)) show(outputWordAt(event));
});
document.addEventListener("pointerout", (event) => outputWordAt(event) && show(chosen));
document.addEventListener("focusin", (event) => {
  const word = outputWordAt(event);
  if (!word) return;
  choose(word);
  if (word.matches(":focus-visible")) revealPair(word); // Under a mouse, wait until the button is up.
});
document.addEventListener("click", (event) => {
  if (outputWordAt(event)) {
    choose(outputWordAt(event));
    revealPair(chosen);
  } else if (!event.target.closest(".source, .output, header, .legend")) {
    choose(null);
  }
});

// Moving between words and examples

function enter(article) {
  if (!article) return;
  article.scrollIntoView({ block: "start" });
  choose(null);
  (choosable(article)[0] ?? article).focus({ preventScroll: true });
}

function stepExample(step) {
  const articles = all(document, "article");
  const focused = document.activeElement.closest("article");
  if (focused && inView(focused)) return enter(articles[articles.indexOf(focused) + step]);
  const first = articles.findIndex((article) => article.getBoundingClientRect().bottom > belowTheBar() + 1);
  enter(articles[step > 0 ? first : first - 1]);
}

function stepWord(word, key) {
  const words = choosable(word.closest("article"));
  const forward = (key === "ArrowRight") === (getComputedStyle(word).direction === "ltr");
  words[words.indexOf(word) + (forward ? 1 : -1)]?.focus();
}

// After scrolling, Tab starts from what is on the screen, and not from where the focus was left behind.
function tabIntoView(event) {
  const focused = document.activeElement;
  if (focused === document.body ? scrollY === 0 : inView(focused) && !focused.closest("header")) return;
  if (focused.closest("header") && (event.shiftKey || focused !== all(document, "header input").at(-1))) return;
  const article = all(document, "article").find((other) => inView(other.querySelector(".output")));
  if (!article) return;
  event.preventDefault();
  (choosable(article)[0] ?? article).focus();
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const word = outputWordAt(event);
  if (event.key === "Tab") return tabIntoView(event);
  if (event.target.matches("textarea, input[type=number]")) return;
  if (event.key === "Escape") {
    word?.blur();
    choose(null);
  } else if (event.key === "n" || event.key === "p") {
    stepExample(event.key === "n" ? 1 : -1);
  } else if (word && (event.key === "ArrowLeft" || event.key === "ArrowRight")) {
    stepWord(word, event.key);
    event.preventDefault();
  }
});

goTo?.addEventListener("keydown", (event) => {
  if (event.key === "Enter") enter(document.getElementById(`example-${goTo.valueAsNumber}`));
});

const paintAll = () => all(document, "article").forEach(paint);
coverageBox.addEventListener("change", paintAll);
if (coverageBox.checked) paintAll(); // Browsers keep the tick over a reload.
