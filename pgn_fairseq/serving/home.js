const form = document.querySelector("form");
const answer = document.querySelector("main");
let asking = null;

async function ask(text, signal) {
  const response = await fetch("view", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ text }),
    signal,
  }).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response.text();
  const refusal = await response.json().catch(() => ({ detail: `status ${response.status}.` }));
  throw new Error(`The server refused this: ${refusal.detail}`);
}

function display(example, problem) {
  choose(null);
  answer.innerHTML = example; // The server has escaped the texts in it.
  answer.ariaBusy = "false";
  document.getElementById("answer").hidden = !example;
  document.getElementById("problem").textContent = problem;
  paintAll();
  answer.scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  asking?.abort(); // A late answer to an earlier text must not replace this one's.
  const { signal } = (asking = new AbortController());
  answer.ariaBusy = "true";
  try {
    display(await ask(form.elements.text.value, signal), "");
  } catch (error) {
    if (!signal.aborted) display("", error.message);
  }
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
});
