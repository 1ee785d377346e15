"""Volumes, poses, the MNI grid and its anatomy."""
