"""Simulated patients, scanners and readers."""
