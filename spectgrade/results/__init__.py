"""A scan's result, and the rules that say what it shows."""
