"""The result worker: stores results, then lets their tasks be marked done."""
