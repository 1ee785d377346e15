"""The trained model: its folder, its calibration and its grades."""
