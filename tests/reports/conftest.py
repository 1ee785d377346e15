"""Headless Chromium, and a batch of results to open in it."""

import shutil

import pytest

import spectgrade
from tests.dicom_files import write_multiframe
from tests.helpers import scans_of

HOSTILE = ("<script>alert(1)<.nii.gz", "=1+1.nii.gz", '<img src=x onerror="alert(1)">.nii.gz')


@pytest.fixture
def page(browser):
    context, trouble = browser.new_context(), []
    page = context.new_page()
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or trouble.append(r))
    yield page
    context.close()
    assert trouble == []


@pytest.fixture(scope="session")
def batch(model, cohort, left_lesion, tmp_path_factory):
    """Two scans of each grade, the first three under hostile names, a DICOM file and a bad file."""
    folder = tmp_path_factory.mktemp("batch")
    write_multiframe(folder / "scans/lesion.dcm", left_lesion[0], PatientName="Secret^Name")
    names = [*HOSTILE, *(f"plain{index}.nii.gz" for index in range(5))]
    for index, name in enumerate(names):
        shutil.copy(scans_of(cohort, index // 2)[index % 2], folder / "scans" / name)
    (folder / "scans/bad.nii").touch()
    spectgrade.grade(model, folder / "scans", folder / "out", reports=True)
    return folder, {name: index // 2 for index, name in enumerate(names)}
