import gzip
import os

import nibabel as nib
import numpy as np
import pytest

from spectgrade.flags import ScanError
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.nifti import nifti_image, write_nifti
from tests.helpers import as_las, cautions_of, read, read_raw

VOXELS = np.arange(4 * 5 * 6, dtype=np.float32).reshape(4, 5, 6)
AFFINE = nib.affines.from_matvec(np.diag([2.0, 3, 4]), [-3, -6, -10])
IMAGE = nib.Nifti1Image(VOXELS, AFFINE)


def big_endian_scaled():
    image = nib.Nifti1Image(VOXELS, AFFINE, nib.Nifti1Header(endianness=">"))
    image.set_data_dtype(">i2")
    return image


def in_metres():
    image = nib.Nifti1Image(VOXELS, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.nii", as_las(IMAGE)),
        ("A.NII.GZ", IMAGE),
        ("a.nii.gz", nib.Nifti2Image(VOXELS, AFFINE)),
        ("a.img", nib.Nifti1Pair(VOXELS, AFFINE)),
        ("A.HDR", nib.Nifti1Pair(VOXELS, AFFINE)),
        ("a.nii", nib.Nifti1Image(VOXELS[..., None], AFFINE)),
        ("a.nii", big_endian_scaled()),
        ("a.nii", in_metres()),
        ("line\nbreak.nii", IMAGE),
    ],
)
def test_forms_of_one_volume(tmp_path, name, image):
    image.to_filename(tmp_path / name)
    volume = read(tmp_path)
    assert np.allclose(volume.voxels, VOXELS, atol=0.01)
    assert np.allclose(volume.affine, AFFINE)
    assert cautions_of(read_raw(tmp_path)) == ()


def conflicting():
    image = nib.Nifti1Image(VOXELS, AFFINE)
    image.set_qform(as_las(IMAGE).affine, "scanner")
    image.set_sform(AFFINE, "aligned")
    return image


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("a.hdr", nib.AnalyzeImage(VOXELS, AFFINE)),
        ("a.nii", nib.Nifti1Image(VOXELS, None)),
        ("a.nii", conflicting()),
    ],
)
def test_unknown_sides_are_flagged_unless_the_convention_is_stated(tmp_path, name, image):
    image.to_filename(tmp_path / name)
    assert "Left and right may be swapped" in cautions_of(read_raw(tmp_path))[0]
    for convention, expected in (("neurological", VOXELS), ("radiological", VOXELS[::-1])):
        volume = read(tmp_path, convention)
        assert np.array_equal(volume.voxels, expected)
        assert cautions_of(read_raw(tmp_path, convention)) == ()


def test_a_convention_never_overrides_a_reliable_header(tmp_path):
    IMAGE.to_filename(tmp_path / "a.nii")
    assert np.array_equal(read(tmp_path, "radiological").voxels, VOXELS)


def test_doubt_about_sides_survives_saving(tmp_path):
    conflicting().to_filename(tmp_path / "a.nii")
    scan = read_raw(tmp_path / "a.nii")
    write_nifti(tmp_path / "b.nii.gz", nifti_image(scan.volume, scan.header, in_mni=True))
    assert not read_raw(tmp_path / "b.nii.gz").header.sides_known


@pytest.mark.parametrize(("side", "message"), [(30_000, "the limit is"), (700, "cut short")])
def test_a_huge_header_is_refused_before_allocating(tmp_path, side, message):
    header = IMAGE.header.copy()
    header.set_data_shape((side,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(ScanError, match=message):
        read(tmp_path)


def test_a_flipped_bit_in_a_gzip_file_is_noticed(tmp_path):
    content = bytearray(gzip.compress(IMAGE.to_bytes(), compresslevel=0))
    content[-20] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(ScanError, match="damaged"):
        read(tmp_path)


def test_link_loops_broken_links_and_pipes(tmp_path):
    IMAGE.to_filename(tmp_path / "a.nii")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.nii").symlink_to("self.nii")
    os.mkfifo(tmp_path / "pipe")
    found = find_scans([tmp_path])
    assert [scan.name for scan in found.scans] == ["a.nii", "self.nii"]
    assert "loop" in found.skipped["loop"]
    with pytest.raises(ScanError, match="cannot be opened"):
        read(tmp_path / "self.nii")


def test_an_unreadable_folder_gets_a_row(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    listing = type(tmp_path).iterdir

    def guarded(folder):  # Permissions do not bind root, who often runs the tests.
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(type(tmp_path), "iterdir", guarded)
    with pytest.raises(ScanError, match="Permission denied"):
        read(tmp_path)


def test_the_burnt_in_l_is_on_the_same_side_in_both_storage_orders(real_data):
    first, second = (read(real_data / f"nifti/mni{order}.nii.gz") for order in ("LR", "RL"))
    assert np.array_equal(first.voxels, second.voxels)
    assert np.array_equal(second.voxels, nib.load(real_data / "nifti/mniRL.nii.gz").get_fdata())


def test_real_analyze_big_endian_and_nan_files_load(real_data):
    analyze = read_raw(real_data / "nifti/avg152T1.img.gz")
    assert (analyze.volume.voxels.shape, analyze.header.sides_known) == ((91, 109, 91), False)
    assert read(real_data / "nifti/anatomical.nii").voxels.max() == 30393
    assert np.isnan(read(real_data / "nifti/resampled_anat_moved.nii").voxels).any()
