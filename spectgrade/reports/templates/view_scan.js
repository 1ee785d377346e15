// Reading one scan: its grade, the way to the next, and the conclusion.
const { scale, neighbours, scan } = JSON.parse(byId("data").textContent);
const { row } = scan;
const form = byId("conclude");
const KEYS = { n: "next", p: "previous", w: "to-worklist", c: "confirm", u: "withdraw", a: "align" };
const KEPT_CONTROLS = ["window", "colour-map"];
let isLeaving = false;
let isDraft = false;

// On a scale named 4,3,2,1 the key 1 must not mean the grade called 3.
function keyOfGrade(name, rank) {
  if (scale.some((one) => /^\d+$/.test(one))) return /^\d$/.test(name) ? name : "";
  return rank < 10 ? String(rank) : "";
}

function verdict() {
  const grade = row.reading?.grade;
  if (row.status === "refused") return "A refused scan cannot be read.";
  if (!grade) return row.status ? "Not yet read." : "Blinded until you give a grade.";
  if (row.reading.isStale) return `Read as ${grade}, but the result has changed: read it again.`;
  if (!scale[row.grade]) return `Saved: ${grade}`;
  return `Saved: ${grade}, ${scale[row.grade] === grade ? "as the model has it" : `not the model's ${scale[row.grade]}`}`;
}

function showReading() {
  const grade = row.reading?.grade;
  byId("reading").classList.toggle("read", Boolean(grade) && !row.reading.isStale);
  byId("verdict").textContent = byId("verdict").title = verdict();
  for (const button of byId("grades").children) {
    Object.assign(button, { ariaPressed: button.value === grade, className: "", disabled: row.status === "refused" });
  }
  // Confirm is for an unread scan, so that a stray key cannot undo a correction.
  if (byId("confirm")) byId("confirm").disabled = Boolean(grade) || !scale[row.grade];
  byId("withdraw").disabled = !grade;
}

function showReport() {
  const slice = byId("slice")?.value;
  byId("report").innerHTML = scan.report; // The server's own markup, in which users' text is escaped.
  for (const [id, value] of Object.entries({ ...recalled("pictures"), slice })) {
    if (!byId(id) || value === undefined) continue;
    byId(id).value = value;
    PICTURE_CONTROLS[id](byId(id));
  }
  const cells = ({ reader, grade, blinded, made }) => [reader, grade || "withdrawn", blinded, made && new Date(made).toLocaleString()];
  byId("history").hidden = scan.readings.length === 0;
  byId("history").querySelector("tbody").replaceChildren(
    ...scan.readings.map((one) => element("tr", {}, ...cells(one).map((text) => element("td", {}, text)))),
  );
  form.hidden = !(row.status || isDraft || form.contains(document.activeElement));
  if (!isDraft || !form.findings.value) form.findings.value = scan.conclusion?.findings ?? byId("findings")?.textContent ?? "";
  if (!isDraft) form.conclusion.value = scan.lastWords;
}

async function refresh() {
  showReading();
  // What was saved is saved, even if the server has gone since.
  const fresh = await ask(`reports/${row.stem}.json`).catch(() => scan);
  if (isLeaving) return;
  Object.assign(scan, fresh, { row: Object.assign(row, fresh.row) });
  showReading();
  showReport();
}

// Keys are ignored from now on, or one would grade the scan that is being left.
async function leave(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { href } = event.currentTarget;
  if (isDraft) return say("Your conclusion is not finalised. Finalise it, or press Escape to drop your changes.");
  isLeaving = true;
  const before = conflicts;
  await saving;
  isLeaving = unsaved.size === 0 && conflicts === before;
  if (isLeaving) location.href = href;
  else refresh();
}

function onKey(event) {
  if (event.key === "Escape") return dropDraftOrFocus(event);
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.contains(event.target)) return form.requestSubmit();
  if (isLeaving || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, select")) return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && byId("slice") && !event.target.matches("input")) {
    byId("slice").stepUp(step);
    return PICTURE_CONTROLS.slice(byId("slice"));
  }
  const key = event.key.toLowerCase();
  const control = byId(KEYS[key] ?? "no-control") ?? [...byId("grades").children].find((button) => button.ariaKeyShortcuts === key);
  if (event.repeat || !(control || key === "f")) return;
  event.preventDefault();
  if (control) return control.click();
  form.hidden = false; // Even before the answers have come, or the words would act as keys.
  form.conclusion.focus();
}

function dropDraftOrFocus({ target }) {
  if (form.contains(target)) return target.blur();
  isDraft = false;
  say("");
  showReport();
}

function finalise(event) {
  event.preventDefault();
  const words = { findings: form.findings.value, conclusion: form.conclusion.value };
  say("Finalising…");
  save("conclusion", `${row.scan}: your conclusion, which is still in its boxes`, async () => {
    const answer = await ask(`conclusion/${row.stem}`, { ...words, key: row.key, number: row.number, previous: scan.conclusion?.made ?? null });
    isDraft = Boolean(answer.conflict) || words.findings !== form.findings.value || words.conclusion !== form.conclusion.value;
    if (!isDraft) document.activeElement.blur();
    await refresh();
    return answer.conflict ?? "Finalised.";
  });
}

function connectSteps() {
  const stems = recalled(`steps ${ROOT}`).stems ?? [];
  const place = stems.indexOf(row.stem);
  const [before, after] = place < 0 ? neighbours : [stems[place - 1], stems[place + 1]];
  if (place >= 0) byId("position").textContent = `${place + 1} of ${stems.length}`;
  if (before) byId("previous").href = `${before}.html`;
  if (after) byId("next").href = `${after}.html`;
  for (const link of document.querySelectorAll(".reading-panel a, header a")) link.onclick = leave;
  remember(`place ${ROOT}`, { ...recalled(`place ${ROOT}`), visited: row.page });
}

byId("grades").append(...gradeButtons(row, scale, refresh));
[...byId("grades").children].forEach((button, rank) => {
  button.ariaKeyShortcuts = keyOfGrade(button.value, rank);
  if (button.ariaKeyShortcuts) button.append(" ", element("kbd", { ariaHidden: "true" }, button.ariaKeyShortcuts));
});
byId("confirm")?.addEventListener("click", () => saveGrade(row, scale[row.grade], refresh));
byId("withdraw").onclick = () => saveGrade(row, "", refresh);
form.oninput = () => { isDraft = true; };
form.onsubmit = finalise;
addEventListener("input", ({ target }) => {
  if (KEPT_CONTROLS.includes(target.id)) remember("pictures", { ...recalled("pictures"), [target.id]: target.value });
});
addEventListener("beforeunload", (event) => {
  if (isDraft) event.preventDefault();
});
addEventListener("keydown", onKey);
connectSteps();
showReading();
showReport();
