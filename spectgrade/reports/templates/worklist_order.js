// Which scans the worklist shows, and in what order.
const { scale, rows, oldBatch } = JSON.parse(byId("data").textContent);
// Only a patient with several scans gets a link to their page.
const scansOf = new Map();
for (const { patientPage } of rows) scansOf.set(patientPage, (scansOf.get(patientPage) ?? 0) + 1);
for (const row of rows) if (scansOf.get(row.patientPage) < 2) row.patientPage = "";
const PAGE_SIZE = 100;
const URGENCY = { review: 0, refused: 1, graded: 2, measured: 2 };
const names = new Intl.Collator(undefined, { numeric: true });
// `start` counts all sorted scans, shown or not, so that it holds still while readings thin the list.
const view = { sort: "status", direction: 1, search: "", status: "", grade: "", start: 0, scroll: 0, ...session.view };
session.view = view;

const isReadable = (row) => row.status !== "refused";
const readRank = (row) => (isReadable(row) ? rankOf(gradeNameOf(row.key), scale) : null);
const isConcealed = (row) => isBlinded() && isReadable(row) && readRank(row) === null;

// While the reader steps from scan to scan, those just read keep their places.
function listedRank(row) {
  return row.key in session.before ? rankOf(session.before[row.key], scale) : readRank(row);
}

function dropWhatBlindingForbids() {
  if (!isBlinded()) return;
  if (view.sort !== "scan") Object.assign(view, { sort: "scan", direction: 1, start: 0 });
  if (!["refused", "unread", "read"].includes(view.status)) view.status = "";
}

function sortValue(row) {
  if (view.sort === "status") return URGENCY[row.status];
  // A scan that has been read is not among the unread, and must not shift them by moving.
  if (view.sort === "grade" && view.status !== "unread") return listedRank(row) ?? row.grade;
  return row[view.sort];
}

function sortedRows() {
  if (view.sort === "scan") return [...rows].sort((a, b) => view.direction * names.compare(a.scan, b.scan));
  const values = new Map(rows.map((row) => [row, sortValue(row)]));
  return [...rows].sort((first, second) => {
    const [a, b] = [values.get(first), values.get(second)];
    return (a === null) - (b === null) || view.direction * (a - b);
  });
}

function isWanted(row) {
  const rank = listedRank(row);
  const statuses = ["", row.status];
  if (isReadable(row)) statuses.push(rank === null ? "unread" : "read");
  return [row.scan, row.patient].some((text) => text.toLowerCase().includes(view.search.toLowerCase()))
    && statuses.includes(view.status)
    && (view.grade === "" || view.grade === String(rank ?? (isBlinded() ? null : row.grade)));
}

// The pages of release 0.1.0 can neither blind nor step.
function stepsAround(key) {
  return sortedRows().filter((row) => row.key === key || (isWanted(row) && !row.hasOldPage));
}

function fragmentFor(row) {
  const steps = stepsAround(row.key);
  const position = { key: row.key, place: steps.indexOf(row) + 1, count: steps.length };
  const related = rows.filter((other) => other === row || (row.patientPage && other.patientPage === row.patientPage));
  const recordNames = ["blinded", "reader", ...related.map((other) => READING_PREFIX + other.key)];
  return fragment({ position, left: Date.now() }, recordNames);
}

function turnToPageOf(row) {
  const order = sortedRows();
  const page = order.slice(view.start).filter(isWanted).slice(0, PAGE_SIZE);
  if (page.includes(row)) return;
  const wanted = order.filter(isWanted);
  const first = wanted[PAGE_SIZE * Math.floor(wanted.indexOf(row) / PAGE_SIZE)];
  Object.assign(view, { start: order.indexOf(first), scroll: 0 });
}

// Whether there was a scan to go to.
function openNeighbour({ from, by }) {
  const steps = stepsAround(from);
  const place = steps.findIndex((row) => row.key === from);
  const row = place < 0 ? undefined : steps[place + by];
  if (!row) {
    say(place < 0 ? "That scan is no longer in this worklist." : `That was the ${by > 0 ? "last" : "first"} scan of the list.`);
    return false;
  }
  turnToPageOf(row);
  view.visited = row.key;
  leavingByLink = true;
  location.replace(row.page + fragmentFor(row));
  return true;
}
