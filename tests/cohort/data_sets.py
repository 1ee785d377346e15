"""Data sets of names and tables, which is all that a survey reads."""

from spectgrade.cohort.labelled_folder import LabelledFolder


def survey(folder, scans, tables):
    for name, text in (dict.fromkeys(scans, "") | tables).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return LabelledFolder.open(folder, None, None, None).survey()


def ranks(found):
    return {file.name: label.rank for file, label in zip(found.files, found.labels, strict=True)}


def grouping(found):
    """A letter per scan, the same for one patient's: `aab`."""
    patients = found.patients.tolist()
    return "".join(chr(ord("a") + list(dict.fromkeys(patients)).index(one)) for one in patients)
