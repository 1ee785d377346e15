"""Ordinal mathematics. Knows nothing of brains."""
