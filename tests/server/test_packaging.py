"""What an installer is told."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]


def imported_packages(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def canonical(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def test_one_version_of_vllm_is_pinned_everywhere():
    from strictcall.models.vllm.launch import VERSION

    for name, pin in [("pyproject.toml", '"vllm=={}"'), ("Dockerfile", ":v{}\n"), ("tests/on_vllm/install.py", "=={}")]:
        assert pin.format(VERSION) in (ROOT / name).read_text(encoding="utf-8")


def test_every_package_that_the_source_imports_is_declared():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project, folders = config["project"], config["tool"]["setuptools"]["package-dir"].values()
    extras = [each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra]
    imported = {
        name for folder in folders for file in (ROOT / folder).rglob("*.py") for name in imported_packages(file)
    }
    providers = packages_distributions()
    needed = imported - sys.stdlib_module_names - {"strictcall"}
    declared = set(map(canonical, project["dependencies"] + extras))
    assert "starlette" in needed
    assert [name for name in needed if declared.isdisjoint(map(canonical, providers.get(name, [name])))] == []
