"""An examination's report and PDF, from the folder's own files or else made from its scan."""

from dataclasses import replace
from datetime import datetime

from markupsafe import Markup

from spectgrade.batch.examination import Examination
from spectgrade.compat.folders import pictures_in
from spectgrade.errors import SpectgradeError
from spectgrade.reports.scan.report import ScanReport
from spectgrade.reports.scan.web_page import page_mark, parts_of, scan_page, without_answers
from spectgrade.viewer.folder import OpenFolder

_NO_PICTURES = '<p class="notice">There are no full pictures of this scan. {}</p>'


def report_markup(
    folder: OpenFolder, examination: Examination, *, blinded: bool, may_see: bool
) -> str:
    parts = _parts(folder, examination)
    if not may_see:
        return parts["who"] + without_answers(parts["pictures"])
    # For a blinded reader the pictures stay where they were when the answer appears.
    order = ("pictures", "verdict") if blinded else ("verdict", "pictures")
    return "".join(parts[name] for name in ("who", *order, "numbers"))


def pdf_of(folder: OpenFolder, examination: Examination) -> bytes:
    name = f"pdf/{examination.stem}.pdf"
    is_current = bool(examination.seen.options)
    return (is_current and folder.own_file(name)) or _made(folder, examination, name)


def _parts(folder: OpenFolder, examination: Examination) -> dict[str, str]:
    entry, version = examination.entry, examination.version
    page = (folder.own_file(entry.page) or b"").decode(errors="replace")
    if f"<!--{page_mark(entry, version)}-->" in page:
        return parts_of(page)
    try:
        return parts_of(_made(folder, examination, entry.page).decode())
    except SpectgradeError as error:
        notice = str(Markup(_NO_PICTURES).format(error))
    report = replace(
        ScanReport.of_result(entry.result, sides_known=entry.sides_known),
        replaces=version.statement,
        made=datetime.fromisoformat(version.made).date(),
        conclusion=version.conclusion,
    )
    parts = parts_of(scan_page(report, entry, version).decode())
    earlier_release = "" if parts_of(page) else pictures_in(page)
    notice = notice if entry.result.sbr else ""
    return parts | {"pictures": earlier_release or parts["pictures"] + notice}


def _made(folder: OpenFolder, examination: Examination, name: str) -> bytes:
    """Make the page or the PDF again from the scan, without storing it."""
    work, is_pdf = folder.work(examination), name.endswith(".pdf")
    outputs = replace(work.outputs, save_aligned=False, save_regions=False, dicom=False)
    finished = replace(work, outputs=replace(outputs, reports=not is_pdf, pdf=is_pdf)).on_one(
        folder.job(examination)
    )
    if (
        finished.examination.version.number != examination.version.number
        or name not in finished.files
    ):
        raise SpectgradeError("It no longer gives this result. Grade it again with --append.")
    return finished.files[name]
