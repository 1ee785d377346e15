// Releases 0.1.0 and 0.2.0 kept readings in the browser. This offers them as a table, and changes none.
const LABEL_COLUMNS = ["scan", "grade", "patient", "site", "reader", "age", "origin", "blinded", "read_at"];
// As in spectgrade's own CSV files, an apostrophe keeps text from running as a formula.
const FORMULA = /^'*[=+\-@\t\r]/;

function held(name) {
  try {
    return JSON.parse(localStorage.getItem(name));
  } catch {
    return null;
  }
}

function csvCell(value) {
  const text = String(value ?? "");
  return `"${(FORMULA.test(text) ? "'" : "") + text.replaceAll('"', '""')}"`;
}

function offer(labels, notice, button, download) {
  const lines = [LABEL_COLUMNS, ...labels.map((label) => LABEL_COLUMNS.map((column) => csvCell(label[column])))];
  const table = new Blob(["\ufeff", ...lines.map((cells) => `${cells.join()}\n`)], { type: "text/csv" });
  byId(notice).hidden = labels.length === 0;
  byId(button).textContent = `Save ${counted(labels.length, "reading")}`;
  byId(button).onclick = () => element("a", { href: URL.createObjectURL(table), download }).click();
}

function offerHeldReadings() {
  const oldRanks = new Map(oldBatch && held(`spectgrade-${oldBatch.batch}`));
  const oldPictures = new Set(oldBatch?.pictureKeys);
  const [labels, unproven] = [[], []];
  for (const row of rows) {
    const reading = held(`spectgrade.reading.${row.key}`) ?? held(`spectgrade.reading.${row.pictureKey}`);
    if (reading?.grade) {
      labels.push({ ...row, ...reading, read_at: reading.time ? new Date(reading.time).toISOString() : "" });
    } else if (!reading && oldRanks.has(row.scan)) {
      (oldPictures.has(row.pictureKey) ? labels : unproven).push({ ...row, grade: oldBatch.scale[oldRanks.get(row.scan)] });
    }
  }
  offer(labels, "held", "download", "labels.csv");
  offer(unproven, "unproven", "download-unproven", "old-labels.csv");
}

offerHeldReadings();
