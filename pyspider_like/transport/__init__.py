"""The one HTTP transport: libcurl on Tornado's loop."""
