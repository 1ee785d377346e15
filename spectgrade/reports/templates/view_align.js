// Moving a head by hand. The server measures each move as it would once that is saved.
const { row, planes, nudge: savedNudge } = JSON.parse(byId("data").textContent);
const figures = [...byId("pictures").children];
const boxes = [0, 1, 2, 3, 4, 5].map((at) => byId(`nudge-${at}`));
const MM_PER_PIXEL = 2;
// For each axis that a plane lies across: the nudge's part, and its sign, for a move to the
// screen's right, for one up, and for a clockwise turn.
const MOVES = [[[1, -1], [2, 1], [3, 1]], [[0, -1], [2, 1], [4, -1]], [[0, -1], [1, 1], [5, 1]]];
const KEY_MOVES = { arrowright: [1, 0, 0], arrowleft: [-1, 0, 0], arrowup: [0, 1, 0], arrowdown: [0, -1, 0], e: [0, 0, 1], q: [0, 0, -1] };
let nudge = savedNudge; // Empty for the automatic alignment.
let chosen = 0;
let isAsking = false;
let isBehind = false;

const isChanged = () => String(nudge) !== String(savedNudge);
const rounded = (amounts) => amounts.map((amount) => Math.round(10 * amount) / 10);

function draw({ pictures, ratios, reason }) {
  pictures.forEach(({ uptake, regions, reference, caption }, at) => {
    const [image, solid, dashed] = figures[at].querySelectorAll("image, path");
    image.setAttribute("href", uptake);
    solid.setAttribute("d", regions);
    dashed.setAttribute("d", reference);
    figures[at].querySelector("figcaption").textContent = caption;
  });
  const lines = (ratios ?? []).map(([name, ...sides]) => element("tr", {}, element("th", {}, name), ...sides.map((text) => element("td", {}, text))));
  byId("ratios").tBodies[0].replaceChildren(...lines);
  byId("no-ratios").hidden = ratios !== null;
  Object.assign(byId("reason"), { textContent: reason, hidden: !reason });
}

// One request at a time: moves made meanwhile go together in the next.
async function follow() {
  isBehind = true;
  byId("panels").classList.add("behind");
  if (isAsking) return;
  isAsking = true;
  try {
    while (isBehind) {
      isBehind = false;
      const levels = figures.map((figure) => figure.querySelector("input").valueAsNumber);
      draw(await ask(`preview/${row.stem}`, { nudge: rounded(nudge), levels }));
    }
    byId("panels").classList.remove("behind");
  } catch (error) {
    say(error.message);
  }
  isAsking = false;
}

function setNudge(amounts) {
  nudge = amounts.map((amount) => Math.max(-180, Math.min(180, amount)));
  boxes.forEach((box, at) => { box.value = rounded(nudge)[at] ?? 0; });
  say("");
  follow();
}

function move(plane, amounts) {
  const moved = boxes.map((_, at) => nudge[at] ?? 0);
  MOVES[planes[plane].axis].forEach(([part, sign], at) => { moved[part] += sign * amounts[at]; });
  setNudge(moved);
}

function connectDragging(picture, plane) {
  let last;
  picture.onfocus = () => { chosen = plane; };
  picture.onpointerdown = (event) => {
    picture.setPointerCapture(event.pointerId);
    last = event;
  };
  picture.onpointermove = (event) => {
    if (!picture.hasPointerCapture(event.pointerId)) return;
    const { x, y, width, height } = picture.getBoundingClientRect();
    const mm = MM_PER_PIXEL * planes[plane].size[0] / width;
    const angle = ({ clientX, clientY }) => Math.atan2(clientY - y - height / 2, clientX - x - width / 2) * 180 / Math.PI;
    const turn = ((angle(event) - angle(last) + 540) % 360) - 180;
    move(plane, event.shiftKey ? [0, 0, turn] : [mm * (event.clientX - last.clientX), mm * (last.clientY - event.clientY), 0]);
    last = event;
  };
}

async function saveNudge() {
  // A refused scan whose automatic alignment is right is vouched for as it lies.
  const amounts = rounded(nudge.length || savedNudge.length || row.status !== "refused" ? nudge : boxes.map(() => 0));
  let isSaved = false;
  say("Saving…");
  await save("alignment", `${row.scan}: the alignment ${amounts.join(", ") || "reset"}`, async () => {
    const { conflict } = await ask(`align/${row.stem}`, { nudge: amounts, key: row.key, number: row.number });
    isSaved = !conflict;
    if (isSaved) nudge = savedNudge;
    return conflict ? `${conflict} Reload this page.` : "Saved.";
  });
  if (isSaved) location.href = byId("back").href;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || underWay) return;
  const key = event.key.toLowerCase();
  if (key === "escape") return byId("back").click();
  if (event.target.matches("input:not([type=checkbox]), select")) return;
  if (KEY_MOVES[key]) move(chosen, KEY_MOVES[key].map((amount) => amount * (event.shiftKey ? 5 : 1)));
  else if (figures[key - 1]) figures[key - 1].querySelector("svg").focus();
  else if (key === "s" || key === "r") byId(key === "s" ? "save" : "reset").click();
  else return;
  event.preventDefault();
}

figures.forEach((figure, plane) => {
  connectDragging(figure.querySelector("svg"), plane);
  figure.querySelector("input").oninput = follow;
});
for (const box of boxes) box.onchange = () => setNudge(boxes.map((one) => one.valueAsNumber || 0));
for (const [id, value] of Object.entries(recalled("pictures"))) PICTURE_CONTROLS[id](Object.assign(byId(id), { value }));
byId("save").onclick = saveNudge;
byId("reset").onclick = () => setNudge([]);
addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => {
  if (isChanged()) event.preventDefault();
});
figures[0].querySelector("svg").focus({ preventScroll: true });
setNudge(savedNudge);
