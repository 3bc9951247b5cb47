"""Running one callback on one page."""
