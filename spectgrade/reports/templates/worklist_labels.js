// labels.csv, out and in.
const LABEL_COLUMNS = ["scan", "grade", "patient", "site", "reader", "age", "origin"];
// As in spectgrade's own CSV files, an apostrophe keeps text from running as a formula.
const FORMULA = /^'*[=+\-@\t\r]/;

function csvCell(value) {
  const text = String(value ?? "");
  return `"${(FORMULA.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
}

const withoutGuard = (cell) => (cell.startsWith("'") && FORMULA.test(cell) ? cell.slice(1) : cell);

function downloadLabels(labels, fileName) {
  const lines = labels.map((label) => LABEL_COLUMNS.map((column) => csvCell(label[column])).join());
  const table = new Blob(["\ufeff", [LABEL_COLUMNS.join(), ...lines, ""].join("\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: fileName }).click();
}

// Only what a reader has confirmed or corrected: a model must not be trained on its own guesses.
function readLabels() {
  return rows.filter((row) => readRank(row) !== null).map((row) => ({ ...row, ...readingOf(row.key) }));
}

// Excel saves UTF-8, UTF-16 or Windows-1252.
function decodeTable(bytes) {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder("utf-16le").decode(bytes);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

function parseCsv(text) {
  const delimiter = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "gy");
  const lines = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    lines.at(-1).push(withoutGuard(quoted?.replaceAll('""', '"') ?? plain));
    if (end !== delimiter) lines.push([]);
  }
  return lines;
}

// Null without the two columns that are needed. `line` is the row's number in a spreadsheet.
function parseLabels(text) {
  const [header, ...lines] = parseCsv(text);
  const headings = header.map((heading) => heading.trim().toLowerCase());
  if (!headings.includes("scan") || !headings.includes("grade")) return null;
  return lines.flatMap((cells, at) => {
    const label = Object.fromEntries(LABEL_COLUMNS.map((column) => [column, cells[headings.indexOf(column)] ?? ""]));
    return cells.some(Boolean) ? [{ ...label, line: at + 2 }] : [];
  });
}

// A spreadsheet drops leading zeros.
const spelling = (text) => text.trim().toLowerCase().replace(/^0+(?=\d)/, "");
const gradeCalled = (text) => scale.find((name) => spelling(name) === spelling(text));

function whyUnusable(label, row, namesakes) {
  if (!row) return "no scan here has this name";
  if (!isReadable(row)) return "the scan was refused";
  if (label.patient && row.patient && spelling(label.patient) !== spelling(row.patient)) return "the scan here is another patient's";
  if (!gradeCalled(label.grade)) return `"${label.grade}" is not one of ${scale.join(", ")}`;
  if (namesakes.some((other) => gradeCalled(other.grade) !== gradeCalled(label.grade))) return "its rows disagree";
  return "";
}

// Fills in the unread scans. Those with a different reading are left for the reader to decide.
function loadLabels(labels) {
  const rowsByName = new Map(rows.map((row) => [row.scan, row]));
  const labelsByName = new Map(labels.map((label) => [label.scan, []]));
  for (const label of labels) labelsByName.get(label.scan).push(label);
  const outcome = { loaded: 0, same: 0, problems: [], conflicts: [] };
  for (const label of labels) {
    const row = rowsByName.get(label.scan);
    const where = `Row ${label.line}, ${label.scan}`;
    const problem = whyUnusable(label, row, labelsByName.get(label.scan));
    if (problem) {
      outcome.problems.push(`${where}: ${problem}.`);
      continue;
    }
    const [grade, kept] = [gradeCalled(label.grade), gradeNameOf(row.key)];
    if (kept === null) {
      setReading(row.key, grade, "worklist", label.reader);
      outcome.loaded += 1;
    } else if (kept === grade) {
      outcome.same += 1;
    } else {
      outcome.problems.push(`${where}: the table says ${grade}, and the reading here, ${kept}, is kept.`);
      outcome.conflicts.push({ key: row.key, grade, kept, reader: label.reader });
    }
  }
  return outcome;
}
