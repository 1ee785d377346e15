// Readings that reach the worklist from elsewhere: from release 0.1.0, and through a link.

// Returns, as labels, those that name a scan here but cannot be shown to be of it.
function takeOverOldReadings() {
  const adopt = (row, reading) => {
    if (reading && !readingOf(row.key)) keepRecord(READING_PREFIX + row.key, reading);
  };
  const readable = rows.filter(isReadable);
  for (const row of readable) adopt(row, readingOf(row.pictureKey));
  if (!oldBatch) return [];
  const ranks = new Map(storedItem(`spectgrade-${oldBatch.batch}`));
  const pictureKeys = new Set(oldBatch.pictureKeys);
  const unproven = [];
  for (const row of readable) {
    const grade = oldBatch.scale[ranks.get(row.scan)];
    if (grade === undefined) continue;
    if (pictureKeys.has(row.pictureKey)) adopt(row, { grade, reader: "", time: 0 });
    else if (!readingOf(row.key)) unproven.push({ ...row, grade });
  }
  return unproven;
}

// A page with its own storage cannot have seen a correction made here since it was opened.
// Returns the names of the scans whose correction was kept.
function keepUnseenCorrections() {
  const contested = rows.filter((row) => {
    const [carried, own] = [session.records[READING_PREFIX + row.key], readingOf(row.key)];
    const unseen = own?.madeOn === "worklist" && own.time > (session.left ?? 0);
    return unseen && isNewer(carried, own) && carried.grade !== own.grade;
  });
  for (const { key } of contested) {
    keepRecord(READING_PREFIX + key, { ...readingOf(key), time: session.records[READING_PREFIX + key].time + 1 });
  }
  return contested.map((row) => row.scan);
}
