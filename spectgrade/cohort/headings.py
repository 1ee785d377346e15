"""The headings that a label table's columns may have, the preferred one first."""

_PATIENT = ("patient", "patient_id", "participant_id", "participant", "subject", "subject_id")
_PATIENT_NUMBER = ("patno", "patient_no", "patient_number", "subject_no", "pid")

PATIENT_HEADINGS = (*_PATIENT, *_PATIENT_NUMBER)
SCAN_HEADINGS = (
    *("filename", "scan", "file", "path", "filepath", "image", "scan_name", "scan_id"),
    *("image_id", "image_data_id", "volume", "id", *_PATIENT, "name", *_PATIENT_NUMBER),
)
GRADE_HEADINGS = (
    *("target", "grade", "label", "class", "rating", "visual_grade", "score"),
    "datscan_visintrp",
)
AGE_HEADINGS = ("age", "age_at_scan", "age_years", "age_at_visit")
SESSION_HEADINGS = ("session_id", "session", "event_id", "visit_id", "visit", "timepoint")
DETAILS = {
    "patient": PATIENT_HEADINGS,
    "session": SESSION_HEADINGS,
    "age": AGE_HEADINGS,
    "site": ("site", "site_id", "centre", "center", "hospital", "cno"),
    "date": ("date", "scan_date", "study_date", "acq_date", "acq_time", "datscan_date"),
    "sex": ("sex", "gender"),
    "reader": ("reader", "rater", "observer", "reader_id", "rater_id", "reader_name", "rater_name"),
    "origin": ("origin",),
}


READER_COLUMNS = ("reader*", "rater*", "observer*", "grade_reader*", "grade_rater*")
