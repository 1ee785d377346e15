"""Numbers that are part of the default network. Stored models depend on them: never change one."""

HOTTEST_SHARE = 0.02
"""Of a crop's voxels, whose mean is its level of binding."""
LEVEL_OFFSET = 0.5
"""Keeps a scan with no binding left from having its noise blown up into a pattern."""
USUAL_LEVEL = 2.0

MIN_GAP = 1e-3
"""Thresholds that met would give a grade no probability, and no gradient to part them again."""
