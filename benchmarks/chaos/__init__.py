"""Crawls under faults, checked against an undisturbed one. The test suite runs short rounds of these."""
