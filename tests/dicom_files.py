"""Writes RAS volumes as DICOM NM, by the standard's formulas rather than spectgrade's."""

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, NuclearMedicineImageStorage, generate_uid

TO_LPS = np.array([-1, -1, 1])


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def _write(path, pixels, **values):
    dataset = item(
        SOPClassUID=NuclearMedicineImageStorage,
        SOPInstanceUID=generate_uid(),
        SeriesInstanceUID=generate_uid(),
        Modality="NM",
        ImageType=["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"],
        Rows=pixels.shape[-2],
        Columns=pixels.shape[-1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        PixelData=np.round(pixels).astype("<i2").tobytes(),
    )
    dataset.update(values)
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _axial_slices(volume):
    """From the feet up, with columns toward the patient's left and rows toward the back."""
    voxels, affine = volume.voxels, volume.affine
    corner = [voxels.shape[0] - 1, voxels.shape[1] - 1]
    positions = [(affine @ [*corner, k, 1])[:3] * TO_LPS for k in range(voxels.shape[2])]
    spacing = [round(affine[1, 1], 5), round(affine[0, 0], 5)]
    return voxels[::-1, ::-1].T, np.round(positions, 4).tolist(), spacing


def write_multiframe(path, volume, sign=1, shuffle=False, **values):
    slices, positions, spacing = _axial_slices(volume)
    slices, positions = slices[::sign], positions[::sign]
    order = np.random.default_rng(0).permutation(len(slices)) if shuffle else np.arange(len(slices))
    detector = item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0], ImagePositionPatient=positions[0])
    geometry = {
        "NumberOfFrames": len(slices),
        "SliceVector": (order + 1).tolist(),
        "PixelSpacing": spacing,
        "SliceThickness": 9,
        "SpacingBetweenSlices": round(sign * volume.affine[2, 2], 5),
        "DetectorInformationSequence": [detector],
    }
    return _write(path, slices[order], **geometry | values)


def write_slices(folder, volume, prefix="IM", **values):
    """In shuffled order, and each slice with a slope of its own."""
    slices, positions, spacing = _axial_slices(volume)
    series = generate_uid()
    for number, k in enumerate(np.random.default_rng(0).permutation(len(slices))):
        slope = (0.5, 1)[k % 2] if abs(slices).max() < 16000 else 1
        _write(
            folder / f"{prefix}{number}",
            slices[k] / slope,
            SeriesInstanceUID=series,
            InstanceNumber=number,
            RescaleSlope=slope,
            RescaleIntercept=0,
            PixelSpacing=spacing,
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            ImagePositionPatient=positions[k],
            **values,
        )
    return folder
