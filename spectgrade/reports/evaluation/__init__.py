"""The figures and pages about a model or a grader."""
