"use strict";

const coverageBox = document.getElementById("coverage");
const goTo = document.getElementById("go-to");
const bar = document.querySelector("header");
const notice = document.getElementById("notice");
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
  return { written: words.get(word.dataset.word), top };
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
  const { written, top } = origins(word, source, attention);
  const where = ({ places }) =>
    nameOf(source[strongest(places, attention)]) + (places.length > 1 ? ` (${places.length} places)` : "");
  const first = written ?? top;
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

const belowTheBar = () => bar.offsetHeight;

function inView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  // The bar covers only the examples. Whatever comes before it in the page has left by the time it sticks.
  return bottom > (element.closest("main") ? belowTheBar() : 0) && top < innerHeight;
}

// A box cannot scroll past its text. So its first and last lines can reach the part of it that is in the
// window only with blank room beyond them, which stays until the page itself moves.
const roomyPanes = new Set();

function addRoom(pane, above, below) {
  pane.style.height = getComputedStyle(pane).height; // Otherwise the room would push the next example down.
  // A scroll bar that appeared now would wrap the lines anew.
  if (pane.scrollHeight <= pane.clientHeight) pane.style.scrollbarWidth = "none";
  pane.style.setProperty("--room-above", `${above}px`);
  pane.style.setProperty("--room-below", `${below}px`);
  roomyPanes.add(pane);
}

function removeRoom() {
  for (const pane of roomyPanes) pane.removeAttribute("style");
  roomyPanes.clear();
}

addEventListener("scroll", removeRoom);
addEventListener("resize", removeRoom);

// Only the source's own box scrolls, so the output stays under the pointer.
function revealOrigin(word) {
  const pane = word.closest("article").querySelector(".source");
  const [source, attention] = [all(pane, ".word"), attentionOf(word)];
  const { written, top: mostAttended } = origins(word, source, attention);
  const { places } = written && word.classList.contains("copied") ? written : mostAttended;
  const origin = source[strongest(places, attention)];
  const box = pane.getBoundingClientRect();
  const [top, bottom] = [Math.max(box.top, belowTheBar()), Math.min(box.bottom, innerHeight)];
  let place = origin.getBoundingClientRect();
  if (top >= bottom || (place.top >= top && place.bottom <= bottom)) return;
  addRoom(pane, top - box.top, box.bottom - bottom);
  place = origin.getBoundingClientRect();
  pane.scrollTop += (place.top + place.bottom - top - bottom) / 2;
}

function revealPair(word) {
  const article = word.closest("article");
  removeRoom();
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

function log(message) {
  if (notice) notice.textContent = message;
}

function enter(article) {
  // Only a page of several examples has links to them. `replace` keeps each step out of the history.
  if (goTo) location.replace(`${location.href.split("#")[0]}#${article.id}`);
  article.focus({ preventScroll: true }); // The page scrolls clear of the bar only once the focus has left it.
  article.scrollIntoView({ block: "start" });
  choose(null);
  choosable(article)[0]?.focus({ preventScroll: true });
}

function stepExample(step) {
  const articles = all(document, "article");
  const focused = document.activeElement.closest("article");
  const firstInView = articles.findIndex((article) => article.getBoundingClientRect().bottom > belowTheBar() + 1);
  let next = step > 0 ? firstInView : firstInView - 1;
  if (focused && inView(focused)) next = articles.indexOf(focused) + step;
  if (articles[next]) enter(articles[next]);
  else log(`There is no ${step > 0 ? "next" : "previous"} example.`);
}

function stepWord(word, key) {
  const words = choosable(word.closest("article"));
  const forward = (key === "ArrowRight") === (getComputedStyle(word).direction === "ltr");
  words[words.indexOf(word) + (forward ? 1 : -1)]?.focus();
}

// Where the page stood when the focus last left an element, as it does for the browser's own controls.
let scrollAtBlur = 0;
document.addEventListener("focusout", () => (scrollAtBlur = scrollY));

function hasScrolledAwayFrom(focused, backwards) {
  if (focused === document.body) return scrollY !== scrollAtBlur && scrollY > 0;
  if (!bar.contains(focused)) return !inView(focused);
  // The bar is always in view, but what follows it in the order of Tab may be far above the window.
  const firstArticle = document.querySelector("article");
  const leavesTheBar = !backwards && focused === all(bar, "input").at(-1);
  return leavesTheBar && firstArticle !== null && !inView(firstArticle);
}

// After scrolling, Tab starts from what is on the screen, and not from where the focus was left behind.
function tabIntoView(event) {
  if (!hasScrolledAwayFrom(document.activeElement, event.shiftKey)) return;
  // Until the bar sticks, what comes before it is on the screen too, and Tab must not skip that.
  if (bar.getBoundingClientRect().top > 0) return;
  const article = all(document, "article").find((other) => inView(other.querySelector(".output")));
  if (!article) return;
  event.preventDefault();
  (choosable(article)[0] ?? article).focus();
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  log("");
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
  if (event.key !== "Enter") return;
  event.stopPropagation(); // The handler above would wipe the notice.
  const article = document.getElementById(`example-${goTo.valueAsNumber}`);
  log(article ? "" : `The examples go from 1 to ${Number(goTo.max).toLocaleString("en")}.`);
  if (article) enter(article);
});
document.addEventListener("pointerdown", () => log(""));

const paintAll = () => all(document, "article").forEach(paint);
coverageBox.addEventListener("change", paintAll);
if (coverageBox.checked) paintAll(); // Browsers keep the tick over a reload.
