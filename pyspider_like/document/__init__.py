"""The parsed page behind `response.doc`, `response.etree` and `response.links()`."""
