"use strict";

const scale = Number(document.querySelector("main").dataset.attentionScale);
const coverageBox = document.getElementById("coverage");
const ATTENDED_TWICE = 1.5;

const percent = (share) => `${Math.round(100 * share)}%`;
const attentionOf = (word) => word.dataset.attention.split(",").map((weight) => weight / scale);
const outputWordAt = (event) => event.target.closest(".output .word");

let active = null;

// Attention summed over the steps before `word`, or over all steps if there is none.
function coverageBefore(article, word, length) {
  const sums = new Array(length).fill(0);
  for (const earlier of article.querySelectorAll(".output .word")) {
    if (earlier === word) break;
    attentionOf(earlier).forEach((weight, position) => (sums[position] += weight));
  }
  return sums;
}

function describe(word, source, attention) {
  const peak = attention.reduce((best, weight, position) => (weight > attention[best] ? position : best), 0);
  const facts = [`p_gen ${Number(word.dataset.pGen).toFixed(2)}`, `${percent(word.dataset.copyShare)} copied`];
  if (word.classList.contains("unknown")) facts.push("outside the vocabulary");
  // U+2068 and U+2069 keep a right-to-left word from reordering the figures around it.
  const quote = (span) => `“\u2068${span.textContent}\u2069”`;
  return `${quote(word)}: ${facts.join(", ")}\n${percent(attention[peak])} of its attention is on ${quote(source[peak])}`;
}

function paint(article) {
  const word = article.contains(active) ? active : null;
  const source = article.querySelectorAll(".source .word");
  const attention = word ? attentionOf(word) : [];
  const coverage = coverageBox.checked ? coverageBefore(article, word, source.length) : [];
  source.forEach((span, position) => {
    const covered = coverage[position] ?? 0;
    // The square root keeps attention that is spread over many words visible.
    span.style.setProperty("--attention", Math.sqrt(attention[position] ?? 0));
    span.style.setProperty("--coverage", Math.min(covered, 1));
    span.classList.toggle("twice", covered > ATTENDED_TWICE);
    span.title = coverageBox.checked ? `coverage ${covered.toFixed(2)}` : "";
  });
  const readout = article.querySelector(".readout");
  readout.textContent = word ? describe(word, source, attention) : readout.dataset.hint;
}

function activate(word) {
  if (word === active) return;
  const changed = [active, word].filter(Boolean);
  active = word;
  for (const span of changed) span.classList.toggle("active", span === word);
  new Set(changed.map((span) => span.closest("article"))).forEach(paint);
}

// When the pointer leaves, the word that was clicked or reached by keyboard comes back.
const focusedWord = () => document.activeElement.closest(".output .word");
document.addEventListener("pointerover", (event) => outputWordAt(event) && activate(outputWordAt(event)));
document.addEventListener("pointerout", (event) => outputWordAt(event) && activate(focusedWord()));
document.addEventListener("focusin", (event) => activate(outputWordAt(event)));
document.addEventListener("focusout", () => activate(null));

document.addEventListener("keydown", (event) => {
  const word = outputWordAt(event);
  if (!word || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape") word.blur();
  if (event.key !== "ArrowLeft" && event.key !== "ArrowRight") return;
  const forward = (event.key === "ArrowRight") === (getComputedStyle(word).direction === "ltr");
  (forward ? word.nextElementSibling : word.previousElementSibling)?.focus();
  event.preventDefault();
});

const paintAll = () => document.querySelectorAll("article").forEach(paint);
coverageBox.addEventListener("change", paintAll);
if (coverageBox.checked) paintAll(); // Browsers keep the tick over a reload.
