"""Fitting a trained model to one camera and its readers. No weight changes."""
