"""The tuned path: plans of small compiled operations, run on the allowed cores."""
