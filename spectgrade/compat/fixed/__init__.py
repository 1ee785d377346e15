"""The alignment that the `fixed` regions go with. Stored models rely on it staying as it is."""
