// Readings and the reader's settings. Each is a dated record in a storage item of its own, so that
// one tab never writes over what another has stored for a different scan.
const STORAGE_PREFIX = "spectgrade.";
const READING_PREFIX = "reading.";
const unsaved = new Map();

function storedItem(name) {
  try {
    return JSON.parse(localStorage.getItem(name));
  } catch {
    return null;
  }
}

function isNewer(one, other) {
  return Number.isFinite(one?.time) && !(other?.time >= one.time);
}

function record(name) {
  const stored = storedItem(STORAGE_PREFIX + name);
  return isNewer(unsaved.get(name), stored) ? unsaved.get(name) : stored;
}

function keepRecord(name, content) {
  try {
    localStorage.setItem(STORAGE_PREFIX + name, JSON.stringify(content));
    unsaved.delete(name);
  } catch {
    unsaved.set(name, content);
  }
}

function changeRecord(name, fields) {
  keepRecord(name, { ...fields, time: Math.max(Date.now(), (record(name)?.time ?? 0) + 1) });
}

function canStore() {
  try {
    localStorage.setItem("spectgrade-probe", " ".repeat(200));
    localStorage.removeItem("spectgrade-probe");
    return true;
  } catch {
    return false;
  }
}

const isBlinded = () => record("blinded")?.on === true;
const readerName = () => record("reader")?.name ?? "";
const readingOf = (key) => record(READING_PREFIX + key);
const gradeNameOf = (key) => readingOf(key)?.grade ?? null;

// Null if the scan is unread, or was read on another scale.
function rankOf(gradeName, scale) {
  return scale.includes(gradeName) ? scale.indexOf(gradeName) : null;
}

// A withdrawn reading stays as a null grade, or an older copy would bring it back.
function setReading(key, grade, madeOn, reader = readerName()) {
  changeRecord(READING_PREFIX + key, { grade, reader, madeOn });
}

function unsavedReadings() {
  return [...unsaved].filter(([name]) => name.startsWith(READING_PREFIX)).map(([, reading]) => reading);
}

const hasReadingsAtRisk = () => unsavedReadings().some((reading) => !reading.downloaded);

function onStoreChange(show) {
  addEventListener("storage", ({ key }) => {
    if (key === null || key.startsWith(STORAGE_PREFIX)) show();
  });
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) show();
  });
}
