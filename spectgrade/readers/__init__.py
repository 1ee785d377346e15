"""Finding and reading scans: their voxels, and who, when and which camera."""
