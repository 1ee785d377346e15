"""What a user would run instead of `grade`: yardsticks.py read|network FOLDER."""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np


def main(job: str, folder: str) -> None:
    volumes = (nib.load(path).get_fdata(dtype=np.float32) for path in Path(folder).glob("*.nii.gz"))
    if job == "read":
        print(sum(volume.size for volume in volumes))
        return
    import torch

    from spectgrade.config_files import load_config
    from spectgrade.networks.grader import Grader

    network = Grader(load_config("paper"), 4).eval()
    with torch.inference_mode():
        for volume in volumes:
            print(network(torch.from_numpy(volume / volume.mean())[None]).argmax().item())


if __name__ == "__main__":
    main(*sys.argv[1:])
