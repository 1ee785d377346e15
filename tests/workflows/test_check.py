import shutil

import nibabel as nib
import pytest

import spectgrade
from tests.dicom_files import write_multiframe, write_slices
from tests.helpers import TINY, as_las, read_rows, save, scans_of, write_rows


def test_everything_is_reported_at_once(cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    labels = [{"scan": r["filename"], "grade": r["grade"]} for r in read_rows(data / "labels.csv")]
    normals = [label["scan"] for label in labels if label["grade"] == "0"]
    for name, source in (("twin.nii", normals[0]), ("rival.nii", normals[1])):
        image = as_las(nib.load(data / source))
        save(data / name, image.get_fdata() * 3, image.affine)
    shutil.copy(data / normals[0], data / "unlabelled.nii.gz")
    (data / normals[2]).write_bytes(b"damaged")
    mild = next(label for label in labels if label["grade"] == "1")
    mild["grade"] = "7"
    extra = [("twin", 0), ("rival", 2), ("absent.nii", 0), (normals[3], 3)]
    write_rows(data / "labels.csv", labels + [{"scan": s, "grade": g} for s, g in extra])

    rows = spectgrade.check(data)
    problems = [row for row in rows if row["status"] != "ok"]
    expected = [
        ("warning", "duplicate image"),
        ("error", "with a conflicting grade"),
        ("skipped", "No label"),
        ("refused", "damaged"),
        ("refused", "no scan has this name"),
        ("error", "--scale"),
        ("error", "conflicting labels"),
        ("error", "'mild' has 4"),
        ("warning", "Nothing identifies the patients"),
    ]
    assert len(problems) == len(expected)
    for status, words in expected:
        assert any(row["status"] == status and words in row["reason"] for row in problems)
    assert len(rows) == 28 + 3 + 1 + 2
    with pytest.raises(spectgrade.SpectgradeError, match="conflicting"):
        spectgrade.train(data, tmp_path / "model", settings=TINY)


@pytest.mark.usefixtures("quick_reports")
def test_duplicates_share_a_fold_and_a_telltale_site_is_noticed(cohort, tmp_path):
    data = shutil.copytree(cohort, tmp_path / "data")
    labels = [
        {"scan": row["filename"], "grade": row["grade"], "site": row["grade"] == "0"}
        for row in read_rows(data / "labels.csv")
    ]
    for index, label in enumerate(labels[:6]):
        shutil.copy(data / label["scan"], data / f"twin{index}.nii.gz")
        labels.append(label | {"scan": f"twin{index}"})
    write_rows(data / "labels.csv", labels)
    spectgrade.train(data, tmp_path / "model", settings=TINY)
    folds = {row["scan"]: row["fold"] for row in read_rows(tmp_path / "model/evaluation/folds.csv")}
    assert all(folds[f"twin{index}.nii.gz"] == folds[labels[index]["scan"]] for index in range(6))
    assert "site predicts the label" in (tmp_path / "model/evaluation/findings.csv").read_text()


@pytest.mark.parametrize(
    ("place", "table", "text"),
    [
        ("mni/p1.nii.gz", "labels.csv", "filename,target\np1.nii.gz,2"),
        (
            "sub-01/spect/sub-01_spect.nii.gz",
            "participants.tsv",
            "participant_id\tgrade\nsub-01\t2",
        ),
        ("moderate/p1.nii.gz", "notes.txt", ""),
    ],
)
def test_layouts(cohort, tmp_path, place, table, text):
    (tmp_path / place).parent.mkdir(parents=True)
    shutil.copy(scans_of(cohort, 2)[0], tmp_path / place)
    (tmp_path / table).write_text(text)
    row = spectgrade.check(tmp_path)[0]
    assert (row["scan"], row["grade_name"], row["status"]) == (place, "moderate", "ok")


def test_dicom_folders_are_labelled_by_name(left_lesion, tmp_path):
    write_multiframe(tmp_path / "007/DICOM/IM1", left_lesion[0])
    write_slices(tmp_path / "007/DICOM/CT", left_lesion[0], Modality="CT")
    (tmp_path / "labels.csv").write_text("Patient;Grade\n7;mild")
    rows = [(row["scan"], row["grade"], row["status"]) for row in spectgrade.check(tmp_path)]
    assert rows[:2] == [("007/DICOM/CT#1", "", "skipped"), ("007/DICOM/IM1", "1", "ok")]
