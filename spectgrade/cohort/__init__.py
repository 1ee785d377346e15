"""Labelled data sets: tables, the scans they name, and folds."""
