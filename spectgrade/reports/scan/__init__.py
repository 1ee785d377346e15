"""The pages about scans: the report, the worklist and a patient's follow-up."""
