"""From a file to a measured scan in MNI space. Knows nothing of learning."""
