import os
from pathlib import Path

import pytest

PYTHON_DOCS = Path("/usr/share/doc/python3.11/html")


def require(present, package):
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"needs the Debian package {package}"
        )


@pytest.fixture(scope="session")
def python_docs():
    require((PYTHON_DOCS / "index.html").exists(), "python3.11-doc")
    return PYTHON_DOCS
