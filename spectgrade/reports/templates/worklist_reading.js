// Reading in the worklist that `view` serves.
const isReadable = (row) => row.status !== "refused";
const isRead = (row) => Boolean(row.reading?.grade) && !row.reading.isStale;

function readingCell(row, line) {
  // The row stays where it is, whatever the filter, so that the next does not slide under the pointer.
  const show = () => {
    redraw(line, tableRow(row, line));
    showTotals();
  };
  const canConfirm = scale[row.grade] && !row.reading?.grade;
  const confirm = element("button", { className: canConfirm ? "" : "unseen" }, "Confirm");
  confirm.onclick = () => saveGrade(row, scale[row.grade], show);
  const again = row.reading?.isStale ? [note("The result has changed: read it again.", "again")] : [];
  return [...gradeButtons(row, scale, show), ...(blinded ? [] : [confirm]), ...again];
}

Object.assign(extras, {
  state: (row) => (!isReadable(row) ? "" : isRead(row) && !row.lostConclusion ? "read" : "unread"),
  cells: (row, line) => ({ reading: isReadable(row) ? readingCell(row, line) : [] }),
  totals: () => `${rows.filter(isRead).length} of ${rows.filter(isReadable).length} read.`,
  // The list is fixed as it is now, so that no reading makes Next pass over a scan.
  onLeave: () => remember(`steps ${ROOT}`, { stems: order.filter((row) => shown.includes(row) || isWanted(row)).map((row) => row.stem) }),
});

byId("load").onclick = () => byId("table-file").click();
byId("table-file").onchange = async ({ target }) => {
  const report = byId("loaded");
  try {
    const { loaded, same, problems, readings } = await ask("labels.csv", target.files[0]);
    for (const row of rows) Object.assign(row, readings[row.stem]);
    report.replaceChildren(
      `Loaded ${counted(loaded, "reading")}; ${same} already here; ${counted(problems.length, "row")} not used.`,
      element("ul", {}, ...problems.map((problem) => element("li", {}, problem))),
    );
    showTotals();
    showList();
  } catch (error) {
    report.replaceChildren(`Nothing was loaded. ${error.message}`);
  }
  report.hidden = false;
  target.value = "";
};
