const byId = (id) => document.getElementById(id);
const { batch, scale, rows } = JSON.parse(byId("data").textContent);
const PAGE_SIZE = 100;
const URGENCY = { review: 0, refused: 1, graded: 2, measured: 2 };
const STORAGE_KEY = `spectgrade-${batch}`;
const names = new Intl.Collator(undefined, { numeric: true });
const view = { key: "status", direction: 1, page: 0 };
let readings = new Map();
let storable = true;

function withStorage(use) {
  try {
    if (storable) use(localStorage);
  } catch {
    storable = false;
    byId("unsaved").hidden = false;
  }
}

function loadReadings() {
  withStorage((storage) => { readings = new Map(JSON.parse(storage.getItem(STORAGE_KEY))); });
}

function setReading(row, grade) {
  loadReadings(); // Another tab may have added some.
  if (grade === "") readings.delete(row.scan);
  else readings.set(row.scan, Number(grade));
  withStorage((storage) => storage.setItem(STORAGE_KEY, JSON.stringify([...readings])));
  showCount();
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function percent(share) {
  return share > 0.99 ? ">99%" : share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`;
}

function readingControls(row, line) {
  const options = scale.map((name, rank) => new Option(name, rank));
  const choice = element("select", { ariaLabel: `Your grade for ${row.scan}` }, new Option("not read", ""), ...options);
  const confirm = element("button", {}, "Confirm");
  const show = () => {
    choice.value = readings.get(row.scan) ?? "";
    line.classList.toggle("read", readings.has(row.scan));
    confirm.disabled = readings.has(row.scan);
  };
  choice.onchange = () => { setReading(row, choice.value); show(); };
  confirm.onclick = () => { setReading(row, row.grade); show(); };
  show();
  return [confirm, " ", choice];
}

function tableRow(row) {
  const line = element("tr", { className: row.status });
  const cell = (className, ...children) => line.append(element("td", { className }, ...children));
  const graded = row.grade !== null;
  const interval = row.low === row.high ? "" : `${scale[row.low]} to ${scale[row.high]}`;
  cell("", row.thumbnail ? element("img", { src: row.thumbnail, alt: "Axial slab" }) : "");
  cell("scan", element("a", { href: row.page }, row.scan), element("div", {}, row.reason));
  cell("status", row.status);
  cell("grade number", element("b", {}, scale[row.grade] ?? ""), element("div", { className: "muted" }, interval));
  cell("", graded ? percent(row.abnormal) : "");
  cell("", row.right?.toFixed(2) ?? "");
  cell("", row.left?.toFixed(2) ?? "");
  cell("reading", ...(graded ? readingControls(row, line) : []));
  return line;
}

function compare(a, b) {
  const { key, direction } = view;
  if (key === "scan") return direction * names.compare(a.scan, b.scan);
  if (key === "status") return direction * (URGENCY[a.status] - URGENCY[b.status]);
  return (a[key] === null) - (b[key] === null) || direction * (a[key] - b[key]);
}

function wanted(row) {
  const [search, status, grade] = ["search", "status", "grade"].map((id) => byId(id).value);
  const unread = row.grade !== null && !readings.has(row.scan);
  return row.scan.toLowerCase().includes(search.toLowerCase())
    && (status === "" || status === row.status || (status === "unread" && unread))
    && (grade === "" || grade === String(row.grade));
}

function showCount() {
  byId("download").textContent = `Download ${readings.size} ${readings.size === 1 ? "label" : "labels"}`;
  byId("download").disabled = readings.size === 0;
}

function render(page = 0) {
  const shown = rows.filter(wanted).sort(compare);
  view.page = Math.max(0, Math.min(page, Math.ceil(shown.length / PAGE_SIZE) - 1));
  const start = view.page * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, shown.length);
  byId("rows").replaceChildren(...shown.slice(start, end).map(tableRow));
  byId("range").textContent = shown.length ? `${start + 1}–${end} of ${shown.length}` : "No scan matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = end === shown.length;
  for (const heading of document.querySelectorAll("th[data-key]")) {
    heading.ariaSort = heading.dataset.key !== view.key ? null : view.direction > 0 ? "ascending" : "descending";
  }
  showCount();
}

// As in spectgrade's own CSV files, an apostrophe keeps text from running as a formula.
function csvCell(text) {
  return `"${(/^'*[=+\-@\t\r]/.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
}

// Only what a reader has confirmed or corrected: a model must not be trained on its own guesses.
function download() {
  const lines = rows.filter((row) => readings.has(row.scan))
    .map((row) => [csvCell(row.scan), csvCell(scale[readings.get(row.scan)]), row.age, row.origin].join());
  const table = new Blob(["\ufeff", ["scan,grade,age,origin", ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: "labels.csv" }).click();
}

for (const heading of document.querySelectorAll("th[data-key]")) {
  heading.onclick = () => {
    view.direction = view.key === heading.dataset.key ? -view.direction : 1;
    view.key = heading.dataset.key;
    render();
  };
}
for (const id of ["search", "status", "grade"]) byId(id).oninput = () => render();
byId("previous").onclick = () => render(view.page - 1);
byId("next").onclick = () => render(view.page + 1);
byId("download").onclick = download;
loadReadings();
render();
