"""Which scans count as one patient's, and as one site's."""

import pytest

from tests.cohort.data_sets import grouping, survey
from tests.dicom_files import write_multiframe
from tests.readers.small_volume import VOLUME


def graded(folder, scans):
    return survey(folder, scans, {"labels.csv": "scan,grade\n" + ",0\n".join([*scans, ""])})


def with_patient_ids(folder, ids, column="note", cells="abcdefgh"):
    rows = [f"scan,grade,{column}"]
    for number, patient in enumerate(ids):
        write_multiframe(folder / f"{number}.dcm", VOLUME, PatientID=patient)
        rows.append(f"{number}.dcm,0,{cells[number]}")
    return survey(folder, [], {"labels.csv": "\n".join(rows)})


def is_warned(found):
    return any("Nothing identifies the patients" in one.reason for one in found.findings)


def test_a_patient_id_groups_follow_up_scans(tmp_path):
    found = with_patient_ids(tmp_path, ["4711", "0815", "4711", "ANON7", "ANON7"])
    assert (grouping(found), found.findings) == ("abacc", [])


@pytest.mark.parametrize("constant", ["", "ANONYMOUS", "Anonymized", "000000", "STUDY-X"])
def test_an_anonymisers_constant_groups_nothing(tmp_path, constant):
    found = with_patient_ids(tmp_path, [constant] * 4)
    assert grouping(found) == "abcd"
    assert is_warned(found)


@pytest.mark.parametrize("column", ["patient", "site"])
def test_one_id_for_two_patients_of_the_table_or_at_two_sites(tmp_path, column):
    found = with_patient_ids(tmp_path, ["17", "17", "17", "18"], column, "XYYZ")
    assert grouping(found) == "abbc"


@pytest.mark.parametrize(
    ("scans", "expected"),
    [
        ("P1/a P1/b P2/a P2/b", "aabb"),
        ("1/a 1/b 2/a 2/b", "aabb"),
        ("jones/2019/a jones/2021/a smith/2019/a", "aab"),
        ("baseline/P1/a baseline/P2/a followup/P1/a", "aba"),
        ("site1/001/a site1/001/b site2/001/a", "aab"),
        ("sub-1_ses-1 sub-1_ses-2 sub-2_ses-1", "aab"),
    ],
)
def test_a_patients_own_folder(tmp_path, scans, expected):
    found = graded(tmp_path, [f"{scan}.nii" for scan in scans.split()])
    assert (grouping(found), found.findings) == (expected, [])


@pytest.mark.parametrize(
    "folders", [("", ""), ("train/", "test/"), ("site_a/", "site_b/"), ("2019-03/", "2020-11/")]
)
def test_folders_that_only_sort_scans_identify_nobody(tmp_path, folders):
    found = graded(tmp_path, [f"{folders[n % 2]}{n}.nii" for n in range(4)])
    assert grouping(found) == "abcd"
    assert is_warned(found)


def test_a_folder_of_many_scans_is_no_patient(tmp_path):
    scans = [f"oslo/{n}.nii" for n in range(5)] + ["bergen/5.nii", "bergen/6.nii"]
    assert grouping(graded(tmp_path, scans)) == "abcdefg"


def test_a_patient_who_worsens_is_in_two_grades_folders(tmp_path):
    scans = ["mild/001/a.nii", "mild/P7/a.nii", "severe/001/a.nii", "severe/P7/a.nii"]
    assert grouping(survey(tmp_path, scans, {})) == "abcb"


@pytest.mark.parametrize(
    "spellings",
    [
        ("St. Olav's", "st olavs", "ST-OLAVS"),
        ("Tromsø", "TROMSO"),
        ("Malmö", "Malmo"),
        ("01", "1.0"),
    ],
)
def test_spellings_of_one_site(tmp_path, spellings):
    sites = [*spellings, "10"]
    rows = "".join(f"{number},0,{site}\n" for number, site in enumerate(sites))
    scans = [f"{number}.nii" for number in range(len(sites))]
    found = survey(tmp_path, scans, {"labels.csv": "scan,grade,site\n" + rows})
    assert [label.site for label in found.labels] == [spellings[0]] * len(spellings) + ["10"]
