"""The compiled loops in the C files, and the modules that check and pass their arrays."""
