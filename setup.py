"""What pyproject.toml cannot say: where the web UI is installed, and that building bundles its editor."""

import shutil
import subprocess

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithEditor(build_py):  # type: ignore[misc]
    def run(self) -> None:
        npm = shutil.which("npm")
        steps = (["ci", "--no-audit", "--no-fund"], ["run", "build"])
        if not npm or any(subprocess.run([npm, *step], cwd="webui").returncode for step in steps):
            self.warn(
                "The code editor needs npm to be bundled. Without it the debugger has a plain text box."
            )
        super().run()


setup(
    packages=[*find_packages(include=["pyspider_like*"]), "pyspider_like.webui.api"],
    cmdclass={"build_py": BuildWithEditor},
)
