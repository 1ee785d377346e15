// A change gives away both of its ends, so nothing shows until every scan here has been read.
const { keys, scale } = JSON.parse(byId("patient-data").textContent);

function showReadings() {
  const grades = keys.map((key) => scale[rankOf(gradeNameOf(key), scale)]);
  document.documentElement.classList.toggle("blinded", isBlinded() && grades.includes(undefined));
  document.querySelectorAll("#readings td").forEach((cell, at) => { cell.textContent = grades[at] ?? "not read"; });
  showStorageNotices();
}

receiveRecords();
showReadings();
onStoreChange(showReadings);
addEventListener("DOMContentLoaded", () => {
  for (const link of document.links) carrySession(link);
  showReadings();
});
