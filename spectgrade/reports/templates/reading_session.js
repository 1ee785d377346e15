// What travels from page to page after the # of a link, since a browser may give each file its own
// storage, or none.
//   view      the worklist's sort, filters and place
//   position  the opened scan's place in that list
//   before    the readings, as they were, that have changed since the worklist was last shown
//   records   readings and settings that the next page may not find in its storage
//   left      when the worklist was left
//   owed      whether a reading has been made since then
//   step      asks the worklist to open a scan's neighbour
const byId = (id) => document.getElementById(id);
const session = { view: {}, before: {}, records: {}, ...sessionInAddress() };
const isFromDisk = location.protocol === "file:";
let leavingByLink = false;

function sessionInAddress() {
  try {
    return JSON.parse(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return {};
  }
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
}

function receiveRecords() {
  for (const [name, content] of Object.entries(session.records)) {
    if (isNewer(content, record(name))) keepRecord(name, content);
  }
}

function fragment(changes = {}, recordNames = []) {
  const names = [...unsaved.keys(), ...(isFromDisk ? [...Object.keys(session.records), ...recordNames] : [])];
  const records = Object.fromEntries(names.map((name) => [name, record(name)]));
  return `#${encodeURIComponent(JSON.stringify({ ...session, records, ...changes }))}`;
}

// For Back, Forward and reloading.
function rememberSession() {
  history.replaceState(null, "", fragment());
}

// The fragment is made at the last moment, so that it is never stale.
function carrySession(link, makeFragment = fragment) {
  for (const type of ["click", "auxclick", "contextmenu"]) {
    link.addEventListener(type, (event) => {
      link.hash = makeFragment();
      leavingByLink = type === "click" && !(event.ctrlKey || event.metaKey || event.shiftKey);
    });
  }
  return link;
}

// The worklist leaves a mark in its storage. A page that cannot see the mark has another storage.
const isApartFromWorklist = () => isFromDisk && !storedItem(`${STORAGE_PREFIX}worklist`);

function showStorageNotices() {
  byId("unsaved").hidden = !hasReadingsAtRisk() && (canStore() || unsavedReadings().length > 0);
  byId("apart").hidden = !(session.owed && isApartFromWorklist() && byId("unsaved").hidden);
}

addEventListener("pageshow", () => { leavingByLink = false; });
addEventListener("beforeunload", (event) => {
  const wouldBeLost = hasReadingsAtRisk() || (session.owed && session.left && isApartFromWorklist());
  if (wouldBeLost && !leavingByLink) event.preventDefault();
});
