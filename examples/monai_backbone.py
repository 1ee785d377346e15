"""Train and grade with a MONAI network: python monai_backbone.py LABELLED_SCANS MODEL"""

import sys

from monai.networks.nets import Regressor

import spectgrade


def regressor(shape):
    return Regressor((1, *shape), out_shape=(32,), channels=(8, 16), strides=(2, 2))


spectgrade.register_backbone("regressor", regressor)
scans, model = sys.argv[1:]
metrics = spectgrade.train(scans, model, config="quick", settings={"network.backbone": "regressor"})
print(f"AMAE {metrics['amae']:.2f}, trained on {metrics['trained_on']} scans")
print(spectgrade.to_frame(spectgrade.grade(model, scans))[["scan", "grade_name"]].head())
