"""The renderer: pages as a headless Chromium shows them."""
