"""The one HTTP transport: libcurl on the event loop."""
