"""Reading a page: the response, its two trees, selectors and links.

The browser's tree (`dom`) is turbohtml's, and is behind `css`, `xpath`, `markdown` and forms. libxml2's tree
(`etree`) is behind `doc` and `etree`, since pyspider's scripts were written against it. Each is built on first use.
"""
