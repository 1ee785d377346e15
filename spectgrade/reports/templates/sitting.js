// Talking to the server. What it has not confirmed stays in view.
const GONE = "The server does not answer. If it has stopped, start it again, open its new link, and enter this there.";
const unsaved = new Map();
let saving = Promise.resolve();
let underWay = 0;
let conflicts = 0;

function say(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
}

async function ask(path, body) {
  const json = { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const request = body === undefined ? {} : { method: "POST", ...(body instanceof Blob ? { body } : json) };
  let response;
  try {
    response = await fetch(ROOT + path, { ...request, signal: AbortSignal.timeout(90_000) });
  } catch {
    throw new Error(GONE);
  }
  const answer = await response.json().catch(() => ({ error: response.status === 413 ? "It is too large." : GONE }));
  if (!response.ok || answer.error) throw new Error(answer.error);
  if (answer.conflict) conflicts += 1;
  return answer;
}

function showUnsaved() {
  byId("unsaved").hidden = unsaved.size === 0;
  byId("unsaved-list").replaceChildren(...[...unsaved.values()].map(({ text }) => element("li", {}, text)));
}

// Runs `work` after all that is being saved. A later save with the same `name` replaces a failed one.
function save(name, text, work) {
  underWay += 1;
  saving = saving.then(async () => {
    try {
      say((await work()) ?? "");
      unsaved.delete(name);
    } catch (error) {
      say("");
      unsaved.set(name, { text, work });
      byId("why-unsaved").textContent = error.message;
    }
    underWay -= 1;
    showUnsaved();
  });
  return saving;
}

// Gives `row` a grade, or with "" withdraws it, and then has `show` draw what the server has.
function saveGrade(row, grade, show, kind = "reading") {
  return save(`${kind} ${row.stem}`, `${row.scan}: ${kind} ${grade || "withdrawn"}`, async () => {
    const { key, number, [kind]: shown } = row;
    const answer = await ask(`${kind}/${row.stem}`, { grade, key, number, previous: shown?.id ?? null });
    await show(Object.assign(row, answer.row));
    return answer.conflict;
  });
}

function gradeButtons(row, scale, show, kind = "reading") {
  return scale.map((name) => {
    const button = element("button", { value: name, ariaPressed: row[kind]?.grade === name }, name);
    button.onclick = () => {
      button.classList.add("unsaved");
      saveGrade(row, name, show, kind);
    };
    return button;
  });
}

// Draws a table's row anew, and keeps the focus on the same button.
function redraw(line, newLine) {
  const at = [...line.querySelectorAll("button")].indexOf(document.activeElement);
  line.className = newLine.className;
  line.replaceChildren(...newLine.children);
  line.querySelectorAll("button")[at]?.focus({ preventScroll: true });
}

byId("retry").onclick = () => unsaved.forEach(({ text, work }, name) => save(name, text, work));
byId("discard").onclick = () => {
  unsaved.clear();
  showUnsaved();
  for (const button of document.querySelectorAll("button.unsaved")) button.classList.remove("unsaved");
};
addEventListener("beforeunload", (event) => {
  if (unsaved.size || underWay) event.preventDefault();
});
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) location.reload();
});
