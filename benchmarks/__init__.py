"""Times this framework beside its peers on local sites. Run it with `make bench`."""
