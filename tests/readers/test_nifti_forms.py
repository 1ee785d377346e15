"""NIfTI and Analyze with their writers' lapses, and arrays saved without a geometry."""

import gzip
import struct

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk  # noqa: N813

from spectgrade.flags import ScanError
from spectgrade.geometry.mni import MNI_AFFINE, MNI_SHAPE
from spectgrade.geometry.volume import reoriented
from spectgrade.readers.discovery import find_scans
from spectgrade.readers.sources import as_source, read_source
from tests.helpers import as_image, cautions_of, read, read_raw, save
from tests.readers.small_volume import VOLUME, assert_same

VOX_OFFSET, QUATERNION = 108, 256


def write_patched(path, image, at, *numbers):
    content = bytearray(image.to_bytes())
    struct.pack_into(f"<{len(numbers)}f", content, at, *numbers)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("offset", [0, 348])
def test_an_offset_inside_the_header(tmp_path, name, offset):
    assert_same(read(write_patched(tmp_path / name, as_image(VOLUME), VOX_OFFSET, offset)))


def test_an_offset_of_0_in_an_image_that_nibabel_loaded(tmp_path):
    image = nib.load(write_patched(tmp_path / "a.nii", as_image(VOLUME), VOX_OFFSET, 0))
    assert_same(read_source(as_source(image)).volume)


def test_an_offset_of_0_with_extensions_is_not_guessed(tmp_path):
    image = as_image(VOLUME)
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"made by hand"))
    with pytest.raises(ScanError, match="vox_offset"):
        read(write_patched(tmp_path / "a.nii", image, VOX_OFFSET, 0))


def test_a_rounded_quaternion(tmp_path):
    swapped = as_image(VOLUME).as_reoriented([[1, 1], [0, 1], [2, -1]])
    swapped.set_qform(swapped.affine, "scanner")
    swapped.set_sform(None, "unknown")
    assert_same(read(write_patched(tmp_path / "a.nii", swapped, QUATERNION, 0.71, 0.71, 0)))
    with pytest.raises(ScanError, match=r"orientation \(qform\) is invalid"):
        read(write_patched(tmp_path / "a.nii", swapped, QUATERNION, 0.9, 0.9, 0))


def write_spm_pair(folder):
    """Stored back to front, which only the .mat records."""
    stored = as_image(VOLUME).slicer[::-1, ::-1]
    nib.Spm2AnalyzeImage(stored.get_fdata(), stored.affine).to_filename(folder / "a.img")


@pytest.mark.parametrize(
    "names",
    [
        ("a.hdr", "a.img", "a.mat"),
        ("a.hdr.gz", "a.img.gz", "a.mat"),
        ("a.hdr", "a.img.gz", "a.mat.gz"),
        ("a.HDR", "a.IMG", "a.MAT"),
        ("a.HDR", "a.IMG", "a.mat"),
    ],
)
def test_spms_mat_gives_the_geometry(tmp_path, names):
    write_spm_pair(tmp_path)
    for name in names:
        part = tmp_path / name.lower().removesuffix(".gz")
        content = part.read_bytes()
        part.unlink()
        (tmp_path / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    assert_same(read(tmp_path))


def test_flirts_mat_is_ignored_and_a_broken_one_is_named(tmp_path):
    nib.AnalyzeImage(VOLUME.voxels, VOLUME.affine).to_filename(tmp_path / "a.img")
    alone = read(tmp_path)
    np.savetxt(tmp_path / "a.mat", np.diag([1, -1, 1, 1]))
    assert np.array_equal(read(tmp_path).affine, alone.affine)
    assert np.array_equal(read(tmp_path).voxels, alone.voxels)
    (tmp_path / "a.mat").write_bytes(b"MATLAB 5.0\0")
    with pytest.raises(ScanError, match=r"No SPM geometry can be read from a\.mat"):
        read(tmp_path)


@pytest.mark.parametrize("header", ["a.hdr", "a.h33", "a.hv"])
def test_interfile_is_named(tmp_path, header):
    (tmp_path / header).write_text("!INTERFILE :=\n!name of data file := a.img\n")
    (tmp_path / "a.img").write_bytes(bytes(1000))
    with pytest.raises(ScanError, match="This is Interfile"):
        read(tmp_path)


def test_a_lack_of_memory_is_not_called_damage(tmp_path, monkeypatch):
    def exhausted(*arguments):
        raise MemoryError

    monkeypatch.setattr("spectgrade.readers.nifti._stored_voxels", exhausted)
    with pytest.raises(MemoryError):
        read(save(tmp_path / "a.nii", VOLUME.voxels, VOLUME.affine))


@pytest.mark.parametrize("form", ["identity", "no form", "nibabel", "SimpleITK"])
def test_an_array_on_the_mni_grid_has_unknown_sides(tmp_path, form):
    voxels = np.random.default_rng(0).random(MNI_SHAPE, np.float32)
    source = as_source(
        {
            "identity": save(tmp_path / "a.nii", voxels, np.eye(4)),
            "no form": save(tmp_path / "b.nii", voxels, None),
            "nibabel": nib.Nifti1Image(voxels, np.eye(4)),
            "SimpleITK": sitk.GetImageFromArray(voxels.T),
        }[form]
    )
    scan = read_source(source)
    assert np.array_equal(scan.volume.affine, MNI_AFFINE)
    assert not scan.header.sides_known
    assert "2 mm MNI grid" in cautions_of(scan)[0]
    for convention, expected in (("neurological", voxels), ("radiological", voxels[::-1])):
        scan = read_source(source, convention)
        assert np.array_equal(reoriented(scan.volume).voxels, expected)
        assert cautions_of(scan) == ()


def test_another_shape_keeps_its_identity_affine(tmp_path):
    scan = read_raw(save(tmp_path / "a.nii", VOLUME.voxels, np.eye(4)))
    assert np.array_equal(scan.volume.affine, np.eye(4))


def test_bids_copies_are_read_only_when_asked_for(tmp_path):
    for name in ("sub-01/pet/sub-01_pet", "derivatives/spm/sub-01/mask", "sourcedata/sub-01"):
        save(tmp_path / f"{name}.nii", VOLUME.voxels, VOLUME.affine)
    assert [scan.name for scan in find_scans([tmp_path]).scans] == ["sub-01/pet/sub-01_pet.nii"]
    asked = find_scans([tmp_path / "derivatives"])
    assert [scan.name for scan in asked.scans] == ["spm/sub-01/mask.nii"]


def test_outside_bids_a_folder_may_be_called_derivatives(tmp_path):
    save(tmp_path / "derivatives/a.nii", VOLUME.voxels, VOLUME.affine)
    assert [scan.name for scan in find_scans([tmp_path]).scans] == ["derivatives/a.nii"]
