"""Running scans into a results folder."""
