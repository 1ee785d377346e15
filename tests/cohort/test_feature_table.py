import pytest

from spectgrade import SpectgradeError
from spectgrade.cohort.feature_table import read_feature_table


@pytest.mark.parametrize(
    "text",
    [
        "1.5,4,7\n2,3,2",
        "a;b;y\n1,5;4;7\n2;3;2",
        ",a,b,y\n0,1.5,4,7\n1,2,3,2",
        "0,1,2\n1.5,4,7\n2,3,2",
    ],
)
def test_forms_of_one_table(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    table = read_feature_table(tmp_path / "table.csv")
    assert table.features.tolist() == [[1.5, 4], [2, 3]]
    assert (table.ranks.tolist(), table.scale.names) == ([1, 0], ("2", "7"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,y", "no rows"),
        ("1,2,no\n1,x,yes", "row 2, column 2"),
        ("1,2,maybe", "--scale"),
        ("", "equal length"),
    ],
)
def test_unusable_tables(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(SpectgradeError, match=message):
        read_feature_table(tmp_path / "table.csv", "no,yes")


def test_a_patient_number_groups_the_rows_and_is_no_feature(tmp_path):
    rows = "".join(f"0.{row},{100 + row // 2},{row},{row // 4}\n" for row in range(8))
    (tmp_path / "a.csv").write_text(f"sbr,Patient ID,scan_id,label\n{rows}")
    table = read_feature_table(tmp_path / "a.csv")
    assert table.features.tolist() == [[row / 10] for row in range(8)]
    assert table.patients == [str(100 + row // 2) for row in range(8)]
