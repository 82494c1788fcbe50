"""Files that their makers ship in wheels. They carry their own licences, so they are fetched, not checked in."""

import subprocess
import sys
import zipfile


def open_wheel(config, requirement):
    folder = config.cache.mkdir(requirement.replace("==", "-"))
    if not any(folder.glob("*.whl")):
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", folder, requirement]
        subprocess.run(command, check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))
