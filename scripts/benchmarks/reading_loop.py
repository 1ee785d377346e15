"""The yardstick for `grade`: a loop that only reads a folder's scans."""

import sys
from pathlib import Path

import nibabel as nib

if __name__ == "__main__":
    print(sum(nib.load(path).get_fdata().size for path in Path(sys.argv[1]).glob("*.nii.gz")))
