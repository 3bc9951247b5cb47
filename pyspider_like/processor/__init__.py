"""The processor: runs scripts on pages."""
