// Grading on a scan's own page. It runs before the answers are parsed, so none is ever painted.
const scan = JSON.parse(byId("scan-data").textContent);
const { scale } = scan;
const gradeButtons = scan.refused ? [] : scale.map(gradeButton);
let shownGrade = null;

// On a scale named 4,3,2,1 the key 1 must not mean the grade called 3.
function keyOfGrade(name, rank) {
  if (scale.some((one) => /^\d+$/.test(one))) return /^\d$/.test(name) ? name : "";
  return rank < 10 ? String(rank) : "";
}

function gradeButton(name, rank) {
  const key = keyOfGrade(name, rank);
  const button = element("button", { value: name, ariaKeyShortcuts: key }, name);
  if (key) button.append(" ", element("kbd", { ariaHidden: "true" }, key));
  button.onclick = () => giveGrade(name);
  return button;
}

// Also one from an earlier visit, which the worklist evidently never received.
function oweReading() {
  const name = READING_PREFIX + scan.key;
  if (!isFromDisk || !isNewer(record(name), session.records[name])) return;
  session.records[name] = record(name);
  session.owed = true;
}

function giveGrade(name) {
  if (gradeNameOf(scan.key) !== shownGrade) {
    say("This reading was changed elsewhere, and is kept. Choose again to replace it.");
  } else {
    say("");
    if (!(scan.key in session.before)) session.before[scan.key] = shownGrade;
    setReading(scan.key, name, "scan");
    oweReading();
    rememberSession();
  }
  showReading();
}

function verdict(rank) {
  if (scan.refused) return "A refused scan cannot be read.";
  if (shownGrade === null) return "Not yet read.";
  if (rank === null) return `Not yet read on this scale. On another it was read as ${shownGrade}.`;
  const { reader } = readingOf(scan.key);
  const reading = `${reader ? `Read by ${reader}` : "Your reading"}: ${shownGrade}`;
  if (scan.grade === null) return reading;
  return rank === scan.grade ? `${reading}, which agrees with the model` : `${reading}, not the model's ${scale[scan.grade]}`;
}

function showReading() {
  shownGrade = gradeNameOf(scan.key);
  const rank = scan.refused ? null : rankOf(shownGrade, scale);
  document.documentElement.classList.toggle("blinded", isBlinded() && rank === null && !scan.refused);
  byId("reading").classList.toggle("read", rank !== null);
  byId("verdict").textContent = verdict(rank);
  gradeButtons.forEach((button, at) => { button.ariaPressed = at === rank; });
  // Confirm is for an unread scan, so that a stray key cannot undo a correction.
  if (byId("confirm")) byId("confirm").disabled = rank !== null || isBlinded();
  if (byId("withdraw")) byId("withdraw").disabled = rank === null;
  showStorageNotices();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const id = { n: "next", p: "previous", w: "to-worklist", c: "confirm", u: "withdraw" }[event.key.toLowerCase()];
  const control = id ? byId(id) : gradeButtons.find((button) => button.ariaKeyShortcuts === event.key);
  if (!control) return;
  event.preventDefault();
  control.click();
}

receiveRecords();
oweReading();
byId("grades")?.append(...gradeButtons);
byId("confirm")?.addEventListener("click", () => giveGrade(scale[scan.grade]));
byId("withdraw")?.addEventListener("click", () => giveGrade(null));
if (session.position?.key === scan.key) {
  byId("position").textContent = `${session.position.place} of ${session.position.count}`;
}
// Only the worklist knows the other scans, so a step passes through it.
for (const [id, by] of [["previous", -1], ["next", 1]]) {
  carrySession(byId(id), () => fragment({ step: { from: scan.key, by } }));
}
for (const link of document.querySelectorAll("header a, #to-worklist")) carrySession(link);
addEventListener("keydown", onKey);
onStoreChange(showReading);
showReading();
byId("reading").hidden = false;
