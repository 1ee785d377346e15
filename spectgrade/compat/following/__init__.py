"""The alignment of the `following` method, to a head made of ellipsoids. It never changes."""
