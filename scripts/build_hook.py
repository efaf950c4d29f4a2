"""Builds the browser UI for a wheel. Without Node.js the wheel is built all the same, and says how to get the UI."""

import shutil
import subprocess
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildUI(BuildHookInterface):
    def initialize(self, version, build_data):
        if version == "editable":
            return
        npm, sources = shutil.which("npm"), Path(self.root, "cyclotron_actors/server/ui")
        steps = (["install", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], ["run", "build"])
        if not npm or any(subprocess.run([npm, *step], cwd=sources, check=False).returncode for step in steps):
            self.app.display_warning("The browser UI was not built: it needs Node.js 20.19 or later, with npm.")
