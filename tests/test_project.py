"""Rules that the source as a whole keeps."""

import ast
import re
import sys
import tomllib
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = [*(ROOT / "pipeline").rglob("*.py"), *(ROOT / "flows").rglob("*.py")]
NODES = [node for path in SOURCES for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
IMPORTED_AS = {"python-calamine": "python_calamine", "pyyaml": "yaml", "scikit-learn": "sklearn"}
FROM_EXTRAS = {"deltalake", "distributed", "h5netcdf"}


def test_no_two_public_classes_share_a_name():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_dependencies_are_just_what_is_imported():
    modules = [alias.name for node in NODES if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in NODES if isinstance(node, ast.ImportFrom)]
    imported = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"kflock", "kflock_flows"}
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    declared = [re.match(r"[\w-]+", requirement)[0] for requirement in requirements]
    assert imported - FROM_EXTRAS == {IMPORTED_AS.get(name, name) for name in declared}
