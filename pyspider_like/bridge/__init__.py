"""The Redis API bridge: other programs push a request to a list, and pop its reply from another."""
