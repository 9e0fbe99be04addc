"""The kinds of job. A model stores its kind, and its rules, metric and confidence follow from that."""

SUMMARY, TRANSLATION, EXACT = JOBS = ("summary", "translation", "exact")
