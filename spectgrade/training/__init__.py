"""Batches, augmentation, the loop and cross-validation."""
