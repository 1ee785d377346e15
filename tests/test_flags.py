import re
from pathlib import Path

import nibabel as nib

import spectgrade
from spectgrade.flags import Code
from tests.helpers import read_rows, save, scans_of

ROOT = Path(__file__).parents[1]


def test_every_code_is_used_and_has_its_cause_and_remedy_in_the_docs():
    source = " ".join(path.read_text("utf-8") for path in ROOT.glob("spectgrade/**/*.py"))
    assert set(re.findall(r"\bCode\.([A-Z_]+)", source)) == set(Code.__members__)
    listed = re.findall(
        r"(?m)^\| `(\w+)` \|.+\|.+\|.+\|$", (ROOT / "docs/flags.md").read_text("utf-8")
    )
    assert sorted(listed) == sorted(code.key for code in Code)


def test_a_table_has_the_codes_beside_their_wording(cohort, tmp_path):
    image = nib.load(scans_of(cohort, 0)[0])
    save(tmp_path / "scans/a.nii", image.get_fdata(), image.affine)
    save(tmp_path / "scans/b.nii", image.get_fdata()[..., ::-1], image.affine)
    (tmp_path / "scans/c.nii").touch()
    for _ in range(2):  # The second time, from the ledger.
        results = spectgrade.measure(tmp_path / "scans", tmp_path / "out", append=True)
        assert [one.flags for one in results] == [(), ("turned_over",), ("empty_file",)]
    rows = read_rows(tmp_path / "out/measures.csv")
    assert [row["flags"] for row in rows] == ["", "turned_over", "empty_file"]
    assert [row["reason"] for row in rows] == ["", str(Code.TURNED_OVER()), str(Code.EMPTY_FILE())]
