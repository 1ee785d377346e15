"""Which of a results folder's examinations each scan is, or else what its new row is called.

An examination is known by its DICOM UIDs, or else by its content. In doubt a scan gets a new row,
since a row too many loses nothing.
"""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

from spectgrade.batch.examination import Examination, Stated
from spectgrade.batch.jobs import Job, ScanBatch, nudged
from spectgrade.batch.store import Store
from spectgrade.config import Preprocessing
from spectgrade.flags import MACHINE_FAULTS
from spectgrade.measurement.pipeline import load
from spectgrade.readers.sources import read_source
from spectgrade.results.result import has_flag, may_pass, measured_result, patient_page
from spectgrade.results.version import same_ratios
from spectgrade.storage.files import distinct_stems

log = logging.getLogger(__name__)


def identified(batch: ScanBatch, store: Store, method: Preprocessing, by_name: bool) -> list[Job]:
    """Give each job its examination, its names, and all that was said about it before.

    With `by_name`, a row of an earlier release is taken to be its namesake's.
    """
    jobs = batch.jobs if store.is_empty else _Recogniser(store, method, by_name).match(batch.jobs)
    names = _names(jobs, store)
    new = [name for job, name in zip(jobs, names, strict=True) if not job.earlier]
    stems = distinct_stems(new, store.has_stem)
    nudges = batch.alignment.nudges_of(
        [job.file.name for job in jobs],
        aliases={name: job.file.name for job, name in zip(jobs, names, strict=True)},
    )
    placed = []
    for job, name in zip(jobs, names, strict=True):
        own = nudged(job, _nudge(job, name, nudges.get(job.file.name), store))
        stem = job.earlier.stem if job.earlier else stems[name]
        if job.earlier and job.earlier.nudge == own.alignment.nudge:
            own = replace(own, moved_by=job.earlier.moved_by)
        placed.append(
            replace(
                own, file=replace(job.file, name=name), stem=stem, stated=_said(job, name, store)
            )
        )
    _warn_of_shared_uids(placed)
    return _issuers_apart(placed, store)


def is_unfinished_copy(examination: Examination) -> bool:
    """Whether it was refused as a half-copied file is, and so tells nothing of whose it is."""
    result = examination.entry.result
    was_whole = has_flag(result, *MACHINE_FAULTS) and examination.seen.digest
    return may_pass(result) and not was_whole and not examination.seen.keys.series


class _Recogniser:
    def __init__(self, store: Store, method: Preprocessing, by_name: bool) -> None:
        self._store, self._method, self._by_name = store, method, by_name
        self._digests: dict[tuple[Path, ...], str] = {}

    def match(self, jobs: Sequence[Job]) -> list[Job]:
        """Try each kind of evidence on all jobs before a weaker one. No two get one examination."""
        matched, taken = list(jobs), set()
        for evidence in (
            *(self._untouched, self._same_content_and_place, self._same_content),
            *(self._same_uids, self._same_pixels, self._earlier_release, self._half_copied),
        ):
            for at, job in enumerate(matched):
                free = (one for one in evidence(job) if one.id not in taken)
                if not job.earlier and (examination := next(free, None)):
                    matched[at] = replace(job, earlier=examination)
                    taken.add(examination.id)
        return matched

    def _untouched(self, job: Job) -> Iterator[Examination]:
        yield from (e for e in self._store.find("place", job.place) if e.seen.stamp == job.stamp)

    def _same_content_and_place(self, job: Job) -> Iterator[Examination]:
        yield from (one for one in self._same_content(job) if one.seen.place == job.place)

    def _same_content(self, job: Job) -> Iterator[Examination]:
        if job.file.files not in self._digests:
            self._digests[job.file.files] = job.file.digest()
        for one in self._store.find("digest", self._digests[job.file.files]):
            # Any two empty files have the same content.
            has_same_name = Path(one.name).name == Path(job.file.name).name
            if has_same_name or not is_unfinished_copy(one):
                yield one

    def _same_uids(self, job: Job) -> Iterator[Examination]:
        """Anonymisers and copied templates repeat UIDs, so the patient and study must agree too."""
        keys = job.file.keys
        for one in self._store.find("series", keys.series):
            if (one.seen.keys.volume, one.seen.keys.owner) == (keys.volume, keys.owner):
                yield one

    def _same_pixels(self, job: Job) -> Iterator[Examination]:
        """Find a series' volume that comes with a corrected ID, or under a new instance UID."""
        if known := [e for e in self._store.find("series", job.file.keys.series) if e.seen.pixels]:
            pixels = ""
            with suppress(Exception):  # Whatever is wrong with the scan, its own row will say.
                pixels = read_source(job.file).header.pixels
            yield from (one for one in known if one.seen.pixels == pixels)

    def _earlier_release(self, job: Job) -> Iterator[Examination]:
        """Release 0.2.0 stored no UIDs, and 0.1.0 nothing but the name and the result."""
        for one in self._store.find("name", job.file.name):
            if self._by_name and not one.seen.keys.series:
                yield one
            elif not one.seen.place:
                result = measured_result(load(job.request, self._method, keep_uptake=False))
                if same_ratios(one.entry.result.sbr, result.sbr):
                    yield one

    def _half_copied(self, job: Job) -> Iterator[Examination]:
        yield from filter(is_unfinished_copy, self._store.find("place", job.place))


def _names(jobs: Sequence[Job], store: Store) -> list[str]:
    """Name each job's row. An examination keeps its name, and a new one takes no other's."""
    taken = {job.file.name for job in jobs if not job.earlier}
    names = []
    for job in jobs:
        name = job.earlier.name if job.earlier else job.file.name
        if not job.earlier and store.has_name(name):
            longer = _longer_names(job, with_folders=not store.find("place", job.place))
            name = next(one for one in longer if one not in taken and not store.has_name(one))
            taken.add(name)
            log.warning(
                "%s is not the scan of that name before. Its row is %s.", job.file.name, name
            )
        names.append(name)
    return names


def _longer_names(job: Job, with_folders: bool) -> Iterable[str]:
    name = job.file.name
    folders = job.file.path.resolve().parts[1 : -len(Path(name).parts)] if with_folders else ()
    for folder in reversed(folders):
        yield (name := f"{folder}/{name}")
    yield from (f"{job.file.name} ({number})" for number in count(2))


def _nudge(job: Job, name: str, given: tuple[float, ...] | None, store: Store) -> tuple[float, ...]:
    """Keep an examination's nudge until a table gives another, and pass it on to no namesake."""
    kept = job.earlier.nudge if job.earlier else ()
    namesakes = store.find("name", job.file.name) if given and name != job.file.name else []
    if any(one.nudge == given != kept for one in namesakes):
        log.warning(
            "The nudge for %s is that of another scan, so %s does not get it.", job.file.name, name
        )
        return kept
    if job.earlier and job.earlier.moved_by and given == store.nudge_from_a_table(job.earlier):
        return kept  # A scheduled call repeats its table, which the reader has since corrected.
    return kept if given is None else given


def _said(job: Job, name: str, store: Store) -> Stated:
    """Keep what was stated before, so that a file that leaves its table keeps its patient."""
    before, given = job.earlier.stated if job.earlier else Stated(), job.stated
    if job.is_listed and name != job.file.name and _has_namesakes_row(job, name, store):
        given = Stated(site=given.site, convention=given.convention)
    elif job.is_listed:
        before = Stated(convention=before.convention)
    if before.date == replace(job, stated=Stated()).date:  # So a corrected header can change it.
        before = replace(before, date="")
    return replace(before, **{key: value for key, value in asdict(given).items() if value})


def _has_namesakes_row(job: Job, name: str, store: Store) -> bool:
    """Whether a table still describes the scan that had this name before, by the headers' IDs."""
    said = (job.stated.patient, job.stated.age, job.stated.date)
    for other in store.find("name", job.file.name):
        if any(said) and said == (other.stated.patient, other.stated.age, other.stated.date):
            if other.seen.keys.patient_id != job.file.keys.patient_id:
                log.warning(
                    "The table describes an earlier %s, so %s gets none of it.", other.name, name
                )
                return True
            if not job.earlier:
                log.warning(
                    "The table says of %s what it said of %s. Check that.", name, other.name
                )
    return False


def _warn_of_shared_uids(jobs: Sequence[Job]) -> None:
    first: dict[tuple[str, ...], Job] = {}
    for job in jobs:
        keys = job.file.keys
        other = first.setdefault((keys.series, keys.volume, keys.owner), job)
        if keys.series and other is not job and not (job.earlier and other.earlier):
            log.warning(
                "%s and %s have the same UIDs, and each gets a row. For a correction to replace a "
                "result, give it without the original.",
                *(other.file.name, job.file.name),
            )


def _issuers_apart(jobs: Sequence[Job], store: Store) -> list[Job]:
    """Leave an ID's plain code to its first issuer, and mark the patients of the others."""
    first: dict[str, str] = {}
    marked = []
    for job in jobs:
        issuer, mark = job.file.keys.issuer, ""
        if issuer and job.patient and not job.stated.patient:
            own = job.earlier.id if job.earlier else 0
            others = (e for e in store.of_patient(patient_page(job.patient)) if e.id != own)
            stored = next(filter(None, (one.seen.keys.issuer for one in others)), "")
            if (stored or first.setdefault(job.patient, issuer)) != issuer:
                mark = f"-{issuer[:4]}"
                log.warning(
                    "%s shares its patient ID with a scan from another issuer of IDs. They are "
                    "taken for two people, and not compared.",
                    job.file.name,
                )
        marked.append(replace(job, issuer_mark=mark))
    return marked
