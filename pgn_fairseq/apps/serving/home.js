const form = document.querySelector("form");
const boxes = [...form.querySelectorAll("textarea")];
const answer = document.querySelector("main");
const progress = document.getElementById("progress");
// A proxy may serve this page at /sub-path, without the slash that relative addresses need.
const serverAddress = location.origin + location.pathname.replace(/\/?$/, "/");
let asking = null;

const NO_ANSWER = "The server does not answer. Is it still running?";
// These statuses may also come from a proxy, whose response is not ours to show.
const PROBLEMS = {
  408: "The text took too long to reach the server. Try again.",
  413: "This text is too long for the server. Shorten it.",
  502: NO_ANSWER,
  503: "The server is busy. Try again in a moment.",
  504: "The server took too long. Try again, or shorten the text.",
};

function checkLength(text) {
  if (!text.trim()) throw new Error("Type or paste a text first.");
  const length = [...text].length; // The server counts an emoji as one character, and `text.length` as two.
  const most = Number(form.dataset.mostCharacters);
  if (length > most) {
    const [has, takes] = [length, most].map((count) => count.toLocaleString("en"));
    throw new Error(`This text has ${has} characters, and the server takes at most ${takes}. Shorten it.`);
  }
}

async function problemWith(response) {
  if (response.status in PROBLEMS) return PROBLEMS[response.status];
  const { detail } = await response.json().catch(() => ({}));
  if (response.status === 422 && detail) return `The server cannot take this text, because ${detail}`;
  return `Something went wrong on the server (status ${response.status}).`;
}

function typedInput() {
  // Pasting can leave half of an emoji, which is not valid Unicode.
  const textOf = (box) => box.value.replace(/\p{Surrogate}/gu, "\ufffd");
  checkLength(boxes.map(textOf).join(""));
  if (boxes.length === 1) return textOf(boxes[0]);
  return Object.fromEntries(boxes.map((box) => [box.dataset.field, textOf(box)]));
}

async function ask(text, signal) {
  const noAnswer = () => Promise.reject(new Error(NO_ANSWER));
  const response = await fetch(`${serverAddress}view`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ text }),
    signal,
  }).catch(noAnswer);
  if (!response.ok) throw new Error(await problemWith(response));
  return response.text().catch(noAnswer);
}

function showWork(isWorking) {
  answer.ariaBusy = String(isWorking);
  progress.textContent = isWorking ? "Working…" : "";
}

function display(example, problem) {
  choose(null);
  showWork(false);
  answer.innerHTML = example; // The server has escaped the texts in it.
  document.getElementById("answer").hidden = !example;
  document.getElementById("problem").textContent = problem;
  paintAll();
  answer.scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  asking?.abort(); // A late answer to an earlier text must not replace this one's.
  asking = new AbortController();
  const { signal } = asking;
  document.getElementById("problem").textContent = "";
  showWork(true);
  try {
    display(await ask(typedInput(), signal), "");
  } catch (error) {
    if (!signal.aborted) display("", error.message);
  }
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});

document.getElementById("sample").addEventListener("click", () => {
  for (const box of boxes) box.value = box.dataset.sample;
  form.requestSubmit();
});

form.querySelector("a").href = `${serverAddress}docs`;
