"""What `grade` and `measure` share: finding the scans, and working through them."""

import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from spectgrade.alignment.record import Guidance
from spectgrade.cohort.details import find_details
from spectgrade.cohort.findings import Finding, log_findings
from spectgrade.cohort.steering import Steering
from spectgrade.errors import SpectgradeError
from spectgrade.measurement.pipeline import load_all
from spectgrade.measurement.scan import Request
from spectgrade.model.manifest import read_stored_manifest
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.laterality import parse_convention
from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress
from spectgrade.workflows.batch_folder import BatchFolder, Extras
from spectgrade.workflows.judge import Judge


@dataclass(frozen=True)
class ScanBatch:
    inputs: list[StrPath | None]
    requests: list[Request]
    skipped: list[Finding]
    stamps: list[Any]
    """Of each scan's files, to tell when they have changed."""

    @classmethod
    def find(
        cls,
        scans: StrPath | Sequence[StrPath],
        *,
        ages: StrPath | None,
        site: str | None,
        convention: str | None,
        alignment: str,
        nudges: StrPath | None,
    ) -> "ScanBatch":
        sources = [Path(scans)] if isinstance(scans, str | os.PathLike) else list(map(Path, scans))
        sides, steering = parse_convention(convention), Steering.read(alignment, nudges)
        found = find_scans(sources)
        skipped = [Finding(name, "skipped", reason) for name, reason in found.skipped.items()]
        log_findings(skipped)
        details = find_details(found.scans, sources, Path(ages) if ages else None)
        guidance = steering.guidance([file.name for file in found.scans])
        requests = [
            Request(
                file,
                sides,
                details.ages.get(file.name),
                guidance[file.name],
                site or details.sites.get(file.name, ""),
            )
            for file in found.scans
        ]
        return cls(
            [*sources, ages, nudges], requests, skipped, [one.stamp() for one in found.scans]
        )

    def run(
        self,
        stored: StoredModel | None,
        out: StrPath | None,
        extras: Extras,
        *,
        overwrite: bool,
        progress: Progress,
    ) -> list[ScanResult]:
        """Without a model, the scans are only measured."""
        judge = Judge(stored)
        if out is None:
            if extras.draws:
                raise SpectgradeError("reports and save_aligned need an out folder.")
            loaded = load_all(self.requests, judge.method, judge.stage, progress)
            return list(map(judge.result, loaded))
        owned, inputs = extras.entries(judge), [stored.folder if stored else None, *self.inputs]
        with OutputFolder(out, judge.command, owned, overwrite=overwrite, inputs=inputs) as folder:
            batch = BatchFolder(folder.path, judge, self.requests, self.skipped, extras)
            folder.begin(self._call(stored, extras), batch.files())
            results = batch.run(progress)
            folder.finish()
            batch.journal.discard()
        return results

    def _call(self, stored: StoredModel | None, extras: Extras) -> list[Any]:
        """For a format-1 model, as release 0.1.0 wrote it, so that its runs can be resumed."""
        described, requests = None, {one.source.name: one for one in self.requests}
        if stored:
            described = read_stored_manifest(stored.folder)
            described["config"]["grading"] = stored.manifest.config.grading.model_dump(mode="json")
        ages = {name: one.age for name, one in requests.items() if one.age}
        call = [[described, self.stamps], ages, self.requests[0].convention, *astuple(extras)]
        for name, request in requests.items():
            if request.guidance != Guidance() or (stored and stored.manifest.profiles):
                call.append([name, astuple(request.guidance), request.site])
        return call
