// Drawing the worklist, and answering its controls.
const FILTERS = ["search", "status", "grade"];
let order = [];
let shown = [];

const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function percent(share) {
  return share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

function linkTo(page, row, text) {
  if (row.hasOldPage && isConcealed(row)) return `${text} (grade it again for a page that can be blinded)`;
  return carrySession(element("a", { href: page }, text), () => {
    Object.assign(view, { scroll: scrollY, visited: row.key });
    rememberSession();
    return fragmentFor(row);
  });
}

function gradeCell(row, rank) {
  const note = (text) => element("div", { className: "muted" }, text);
  const grade = element("b", {}, scale[rank ?? row.grade] ?? "");
  if (rank !== null && row.grade !== null && rank !== row.grade) return [grade, note(`model: ${scale[row.grade]}`)];
  return [grade, note(row.low === row.high ? "" : `${scale[row.low]} to ${scale[row.high]}`)];
}

function answerCells(row, rank) {
  if (isConcealed(row)) return { status: [element("span", { className: "muted" }, "blinded")], grade: [], abnormal: [], right: [], left: [] };
  return {
    status: [row.status],
    grade: gradeCell(row, rank),
    abnormal: [row.abnormal === null ? "" : percent(row.abnormal)],
    right: [row.right?.toFixed(2) ?? ""],
    left: [row.left?.toFixed(2) ?? ""],
  };
}

function scanCell(row) {
  const parts = [linkTo(row.page, row, row.scan)];
  if (row.patientPage) parts.push(element("div", {}, linkTo(row.patientPage, row, `All scans of ${row.patient}`)));
  if (row.thumbnail && !row.sidesKnown) parts.push(element("div", {}, "Left and right are not certain."));
  if (!isConcealed(row)) parts.push(element("div", {}, row.reason));
  return parts;
}

function readingControls(row, line) {
  const shownGrade = gradeNameOf(row.key);
  const rank = rankOf(shownGrade, scale);
  const options = scale.map((name, at) => new Option(name, at));
  const choice = element("select", { ariaLabel: `Your grade for ${row.scan}` }, new Option("not read", ""), ...options);
  const give = (grade) => {
    const isStale = gradeNameOf(row.key) !== shownGrade;
    if (!isStale) setReading(row.key, grade, "worklist");
    say(isStale ? `The reading of ${row.scan} was changed elsewhere, and is kept. Choose again to replace it.` : "");
    // The row stays where it is, whatever the filter, so that the next one does not slide under the pointer.
    const redrawn = tableRow(row);
    line.replaceWith(redrawn);
    redrawn.querySelector("select").focus({ preventScroll: true });
    showTotals();
  };
  choice.value = rank ?? "";
  choice.onchange = () => give(scale[choice.value] ?? null);
  const controls = [choice];
  if (row.grade !== null && !isConcealed(row)) {
    controls.push(element("button", { disabled: rank !== null, onclick: () => give(scale[row.grade]) }, "Confirm"));
  }
  if (shownGrade !== null && rank === null) controls.push(element("div", { className: "muted" }, `${shownGrade}, on another scale`));
  return controls;
}

function tableRow(row) {
  const rank = readRank(row);
  const line = element("tr", { className: isConcealed(row) ? "" : row.status });
  line.classList.toggle("read", rank !== null);
  line.classList.toggle("visited", row.key === view.visited);
  const cells = {
    picture: row.thumbnail ? [element("img", { src: row.thumbnail, alt: "Axial slab" })] : [],
    scan: scanCell(row),
    ...answerCells(row, rank),
    reading: isReadable(row) ? readingControls(row, line) : [],
  };
  line.append(...Object.entries(cells).map(([className, parts]) => element("td", { className }, ...parts)));
  return line;
}

function showTotals() {
  const count = rows.filter((row) => readRank(row) !== null).length;
  byId("download").textContent = `Download ${counted(count, "label")}`;
  byId("download").disabled = count === 0;
  byId("progress").textContent = `${count} of ${rows.filter(isReadable).length} read.`;
  showStorageNotices();
  rememberSession();
}

function showControls() {
  document.documentElement.classList.toggle("blinded", isBlinded());
  byId("blinded").checked = isBlinded();
  if (document.activeElement !== byId("reader")) byId("reader").value = readerName();
  for (const id of FILTERS) if (byId(id).value !== view[id]) byId(id).value = view[id];
  for (const option of document.querySelectorAll("option.answer")) option.disabled = isBlinded();
  for (const heading of document.querySelectorAll("th[data-key]")) {
    heading.firstElementChild.disabled = isBlinded() && heading.dataset.key !== "scan";
    heading.ariaSort = heading.dataset.key !== view.sort ? null : view.direction > 0 ? "ascending" : "descending";
  }
}

function startOfPreviousPage() {
  const earlier = order.slice(0, view.start).filter(isWanted);
  return earlier.length > PAGE_SIZE ? order.indexOf(earlier.at(-PAGE_SIZE)) : 0;
}

function showPage() {
  if (!order.slice(view.start).some(isWanted)) view.start = startOfPreviousPage();
  const passed = order.slice(0, view.start).filter(isWanted).length;
  const ahead = order.slice(view.start).filter(isWanted);
  shown = ahead.slice(0, PAGE_SIZE);
  byId("rows").replaceChildren(...shown.map(tableRow));
  byId("range").textContent = shown.length ? `${passed + 1}–${passed + shown.length} of ${passed + ahead.length}` : "No scan matches";
  byId("previous").disabled = passed === 0;
  byId("next").disabled = ahead.length <= PAGE_SIZE;
  showTotals();
}

function showList(changes = {}) {
  Object.assign(view, changes);
  dropWhatBlindingForbids();
  order = sortedRows();
  showControls();
  showPage();
}

function turnPage(start) {
  view.start = start;
  showPage();
}

function download() {
  downloadLabels(readLabels(), "labels.csv");
  for (const reading of unsavedReadings()) reading.downloaded = true;
  showTotals();
}

function replaceReadings(conflicts) {
  const unchanged = conflicts.filter(({ key, kept }) => gradeNameOf(key) === kept);
  for (const { key, grade, reader } of unchanged) setReading(key, grade, "worklist", reader);
  byId("loaded").replaceChildren(`Replaced ${counted(unchanged.length, "reading")}.`);
  showList();
}

async function loadTable(file) {
  const labels = parseLabels(decodeTable(new Uint8Array(await file.arrayBuffer())));
  const report = byId("loaded");
  report.hidden = false;
  if (!labels) {
    report.replaceChildren(`Nothing was loaded: ${file.name} must be a CSV file with the headings scan and grade in its first row.`);
    return;
  }
  const { loaded, same, problems, conflicts } = loadLabels(labels);
  report.replaceChildren(
    `Loaded ${counted(loaded, "reading")}; ${same} already here; ${counted(problems.length, "row")} not used.`,
    element("ul", {}, ...problems.map((problem) => element("li", {}, problem))),
  );
  if (conflicts.length) {
    const text = `Replace ${counted(conflicts.length, "reading")} with the table's`;
    report.append(element("button", { onclick: () => replaceReadings(conflicts) }, text));
  }
  showList();
}

function connectControls() {
  for (const heading of document.querySelectorAll("th[data-key]")) {
    const sort = heading.dataset.key;
    heading.firstElementChild.onclick = () => showList({ sort, direction: view.sort === sort ? -view.direction : 1, start: 0 });
  }
  for (const id of FILTERS) byId(id).oninput = () => showList({ [id]: byId(id).value, start: 0 });
  byId("previous").onclick = () => turnPage(startOfPreviousPage());
  byId("next").onclick = () => turnPage(order.indexOf(shown.at(-1)) + 1);
  byId("reader").oninput = () => changeRecord("reader", { name: byId("reader").value.trim() });
  byId("blinded").onchange = () => {
    changeRecord("blinded", { on: byId("blinded").checked });
    showList();
  };
  byId("download").onclick = download;
  byId("load").onclick = () => byId("table-file").click();
  byId("table-file").onchange = async ({ target }) => {
    if (target.files.length) await loadTable(target.files[0]);
    target.value = "";
  };
  onStoreChange(showList);
}

function offerUnproven(labels) {
  byId("unproven").hidden = labels.length === 0;
  byId("download-unproven").textContent = `Save ${counted(labels.length, "old reading")}`;
  byId("download-unproven").onclick = () => downloadLabels(labels, "old-labels.csv");
}

function restorePlace() {
  history.scrollRestoration = "manual";
  scrollTo(0, view.scroll);
  document.querySelector(".visited")?.scrollIntoView({ block: "nearest" });
}

function start() {
  if (!record("worklist")) changeRecord("worklist", {});
  const contested = keepUnseenCorrections();
  receiveRecords();
  const unproven = takeOverOldReadings();
  const { step } = session;
  Object.assign(session, { records: {}, step: undefined, owed: undefined, position: undefined, left: undefined });
  dropWhatBlindingForbids();
  if (contested.length) say(`The reading of ${contested.join(", ")} was changed here after its page was opened, and is kept.`);
  else if (step && openNeighbour(step)) return;
  session.before = {};
  offerUnproven(unproven);
  connectControls();
  showList();
  byId("worklist").hidden = false;
  addEventListener("DOMContentLoaded", restorePlace);
}

start();
