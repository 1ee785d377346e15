"""The pages and the changes that `view` serves. A sitting's addresses mirror the folder's files."""

import logging
import secrets
from base64 import b64decode
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime
from typing import Annotated, Any

from flask import Blueprint, Flask, Response, abort, g, jsonify, redirect, request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field, StringConstraints, ValidationError
from werkzeug.exceptions import HTTPException

from spectgrade.batch.examination import Examination
from spectgrade.batch.jobs import Job
from spectgrade.batch.overviews import camera_trend, follow_up_of
from spectgrade.errors import SpectgradeError
from spectgrade.reports import brain_images
from spectgrade.reports.cameras import cameras_page
from spectgrade.reports.pages import render_page
from spectgrade.reports.scan.web_page import colour_tables
from spectgrade.reports.scan.worklist import patient_page
from spectgrade.results.version import Conclusion
from spectgrade.viewer import by_hand, labels
from spectgrade.viewer.folder import OpenFolder
from spectgrade.viewer.reports import pdf_of, report_markup
from spectgrade.viewer.sitting import (
    LONGEST_NAME,
    OutOfDateError,
    Sitting,
    check_current,
    is_settled,
    reader_name,
)

log = logging.getLogger(__name__)

LARGEST_REQUEST = 8 * 2**20
_LONGEST_TEXT = 1500
"""Two of these still leave the PDF legible on one page."""
_DISAGREEMENTS_SHOWN = 200
_BLINDED = "You are reading blinded, and this would give answers away."

_Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=_LONGEST_TEXT)]
_Amount = Annotated[float, Field(ge=-180, le=180)]
_Nudge = tuple[()] | tuple[_Amount, _Amount, _Amount, _Amount, _Amount, _Amount]
_Level = Annotated[int, Field(ge=-60, le=60, multiple_of=2)]


class _Change(BaseModel):
    """Each change says which result its page had shown."""

    key: str
    number: int


class _Grade(_Change):
    grade: str
    previous: int | None


class _Words(_Change):
    findings: _Text
    conclusion: Annotated[_Text, Field(min_length=1)]
    previous: str | None


class _Alignment(_Change):
    nudge: _Nudge


class _Move(BaseModel):
    nudge: _Nudge
    levels: tuple[_Level, _Level, _Level]


pages = Blueprint("pages", __name__, url_prefix="/<sitting_id>")


def create_app(folder: OpenFolder) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST
    # In the address and not in a cookie, so that two readers can share a browser.
    sittings: dict[str, Sitting] = {}

    @app.route("/", methods=["GET", "POST"])
    def start() -> ResponseReturnValue:
        problem = ""
        if request.method == "POST":
            name, blinded = secrets.token_urlsafe(9), request.form["blinded"] != "no"
            try:
                root = f"{request.script_root}/{name}/"
                sittings[name] = Sitting(folder, reader_name(request.form["reader"]), blinded, root)
                return redirect(f"{root}index.html", 303)
            except SpectgradeError as error:
                problem = str(error)
        content = {"problem": problem, "longest_name": LONGEST_NAME}
        return render_page("view_start.html", sitting=True, **content)

    @app.url_value_preprocessor
    def find_sitting(_: str | None, values: dict[str, Any] | None) -> None:
        if values and "sitting_id" in values:
            g.sitting = sittings.get(values.pop("sitting_id")) or abort(404)

    app.register_error_handler(Exception, _explain)
    app.register_blueprint(pages)
    return app


def _explain(error: Exception) -> ResponseReturnValue:
    if isinstance(error, SpectgradeError):
        status, problem = 409, str(error)
    elif isinstance(error, ValidationError):
        status, problem = 400, f"Something is missing or too long: {error.errors()[0]['msg']}."
    elif isinstance(error, HTTPException):
        status, problem = error.code or 400, f"{error.name}."
    else:  # Its text or the address might hold a name.
        status, problem = 500, f"spectgrade failed ({type(error).__name__})."
        log.warning("%s It was answering a request for '%s'.", problem, request.endpoint)
    if request.method == "POST" or request.path.endswith(".json"):
        return jsonify(error=problem), status
    back = f"{g.sitting.root}index.html" if "sitting" in g else f"{request.script_root}/"
    return render_page("view_error.html", problem=problem, back=back), status


def _sitting() -> Sitting:
    return g.sitting


def _examination(stem: str) -> Examination:
    return _sitting().folder.examination(stem)


def _page(template: str, data: dict[str, Any], **content: object) -> bytes:
    sitting, folder = _sitting(), _sitting().folder
    data = {"scale": folder.scale, "blinded": sitting.blinded} | data
    return render_page(template, sitting=sitting, model=folder.summary, data=data, **content)


def _saved(stem: str, change: Callable[[], None]) -> Response:
    """Make a change unless its page is out of date, and answer with what the folder now holds."""
    conflict = None
    try:
        change()
    except OutOfDateError as error:
        conflict = str(error)
    return jsonify(conflict=conflict, row=_sitting().row_of(_examination(stem)))


@pages.get("/index.html")
def worklist() -> bytes:
    return _page("worklist.html", {"rows": _sitting().rows()})


@pages.get("/thumbnails/<stem>.png")
def thumbnail(stem: str) -> Response:
    picture = _examination(stem).entry.thumbnail.partition(",")[2]
    return Response(b64decode(picture), mimetype="image/png")


@pages.get("/reports/<stem>.json")
def scan_state(stem: str) -> dict[str, Any]:
    sitting, examination = _sitting(), _examination(stem)
    may_see, conclusion = sitting.may_see_results(examination), examination.version.conclusion
    earlier = sitting.folder.store.conclusions(examination.id)
    return {
        "row": sitting.row_of(examination),
        "report": report_markup(
            sitting.folder, examination, blinded=sitting.blinded, may_see=may_see
        ),
        "readings": sitting.history(examination),
        "conclusion": asdict(conclusion) if conclusion and may_see else None,
        "lastWords": earlier[-1].conclusion if earlier and may_see else "",
    }


@pages.get("/reports/<stem>.html")
def scan(stem: str) -> bytes:
    examination = _examination(stem)
    data = {"scan": scan_state(stem), "neighbours": _sitting().folder.store.neighbours(examination)}
    return _page("view_scan.html", data, entry=examination.entry, longest_text=_LONGEST_TEXT)


@pages.get("/pdf/<stem>.pdf")
def pdf(stem: str) -> Response:
    examination = _examination(stem)
    if not _sitting().may_see_results(examination):
        raise SpectgradeError(_BLINDED)
    return Response(pdf_of(_sitting().folder, examination), mimetype="application/pdf")


@pages.get("/patients/<name>.html")
def patient(name: str) -> bytes:
    sitting = _sitting()
    examinations = sitting.folder.store.of_patient(f"patients/{name}.html") or abort(404)
    rows = {one.stem: sitting.row_of(one) for one in examinations}
    return patient_page(
        follow_up_of(examinations),
        sitting.folder.summary,
        show_dates=all(one.recipe and one.recipe.outputs["show_names"] for one in examinations),
        sitting=sitting,
        readings={stem: row["reading"] and row["reading"]["grade"] for stem, row in rows.items()},
        # A change gives away both of its ends, so nothing shows until every scan has been read.
        blinded=not all(map(sitting.may_see_results, examinations)),
    )


@pages.get("/cameras.html")
def cameras() -> bytes:
    if _sitting().blinded:  # Only scans that look healthy have a dot for their binding.
        raise SpectgradeError(_BLINDED)
    folder = _sitting().folder
    manifest = model.manifest if (model := folder.model) else None
    trends = [camera_trend(camera, folder.store, manifest) for camera in folder.store.cameras()]
    return cameras_page(trends, folder.summary, sitting=_sitting())


@pages.get("/disagreements.html")
def disagreements() -> bytes:
    rows = _sitting().disagreements()
    settled = sum(map(is_settled, rows))
    counts = {"n_settled": settled, "n_open": len(rows) - settled}
    return _page("view_disagreements.html", {"rows": rows[:_DISAGREEMENTS_SHOWN]}, **counts)


@pages.post("/<any(reading, consensus):kind>/<stem>")
def save_grade(kind: str, stem: str) -> Response:
    given = dict(_Grade.model_validate_json(request.data))
    return _saved(stem, lambda: _sitting().read(stem, **given, is_consensus=kind == "consensus"))


@pages.get("/labels.csv")
def download_labels() -> Response:
    return Response(labels.download(_sitting()), mimetype="text/csv")


@pages.post("/labels.csv")
def load_labels() -> dict[str, Any]:
    outcome = labels.load(_sitting(), request.get_data())
    rows = {row["stem"]: row for row in _sitting().rows() if row["stem"] in outcome.stems}
    counts = {"loaded": outcome.loaded, "same": outcome.same}
    return counts | {"problems": outcome.problems, "readings": rows}


@pages.post("/conclusion/<stem>")
def conclude(stem: str) -> Response:
    sitting, given = _sitting(), _Words.model_validate_json(request.data)

    def concluded(job: Job) -> Job:
        examination = _examination(stem)
        check_current(examination, given.key, given.number)
        if not sitting.may_see_results(examination):
            raise SpectgradeError(_BLINDED)
        if ((last := examination.version.conclusion) and last.made) != given.previous:
            raise OutOfDateError(
                "This scan was finalised elsewhere, so nothing was saved. Read those words above, "
                "and finalise again to replace them."
            )
        made = datetime.now().isoformat()
        return replace(
            job, conclusion=Conclusion(sitting.reader, given.findings, given.conclusion, made)
        )

    return _saved(stem, lambda: sitting.folder.revise(stem, concluded))


@pages.get("/align/<stem>.html")
def alignment(stem: str) -> bytes:
    folder, examination = _sitting().folder, _examination(stem)
    colour_map = folder.work(examination).outputs.colour_map
    folder.job(examination)  # It fails now if the scan is gone.
    data = {"row": _sitting().row_of(examination), "nudge": examination.nudge}
    return _page(
        "view_align.html",
        data | {"planes": by_hand.planes()},
        colouring=(colour_tables(), colour_map, brain_images.SBR_SCALE, brain_images.GREY_SCALE),
        colour_bar=brain_images.colour_bar(),
    )


@pages.post("/preview/<stem>")
def preview(stem: str) -> dict[str, Any]:
    sitting, examination = _sitting(), _examination(stem)
    folder, given = sitting.folder, _Move.model_validate_json(request.data)
    job = by_hand.moved(folder.job(examination), given.nudge, sitting.reader)
    # A rescued scan is still to be read, so its ratios are answers too.
    is_refused = examination.entry.result.status == "refused"
    shown = sitting.may_see_results(examination) and not (sitting.blinded and is_refused)
    return by_hand.preview(job, folder.work(examination).method, given.levels, with_answers=shown)


@pages.post("/align/<stem>")
def save_alignment(stem: str) -> Response:
    sitting, given = _sitting(), _Alignment.model_validate_json(request.data)

    def moved(job: Job) -> Job:
        check_current(_examination(stem), given.key, given.number)
        return by_hand.moved(job, given.nudge, sitting.reader)

    return _saved(stem, lambda: sitting.folder.revise(stem, moved))
