"""Files that their makers ship in wheels. They carry their own licences, so they are fetched, not checked in."""

import subprocess
import sys
import zipfile
from pathlib import Path


def open_wheel(config, requirement):
    folder = config.cache.mkdir(requirement.replace("==", "-"))
    if not any(folder.glob("*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, requirement]
        subprocess.run(command, check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


def trl_templates(config):
    """Chat templates by name."""
    with open_wheel(config, "trl==1.21.0") as wheel:
        names = [name for name in wheel.namelist() if name.startswith("trl/chat_templates/")]
        return {Path(n).stem: wheel.read(n).decode() for n in names if n.endswith(".jinja") and "_training" not in n}
