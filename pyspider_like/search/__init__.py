"""Full-text search over results: an index that follows resultdb, in SQLite or on a search server."""
