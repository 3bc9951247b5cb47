"""The web UI and its REST API. It is installed as `pyspider_like.webui`, so its own imports are relative."""
