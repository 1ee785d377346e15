"""Finding where MNI space lies in a scan. Knows nothing of file formats or grades."""
