"""taskdb, projectdb and resultdb: one SQLAlchemy Core implementation for every dialect."""
