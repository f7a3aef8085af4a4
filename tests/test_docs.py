"""The docs' examples and the configs run, and the reference and the schema match the settings."""

import json
import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest
import yaml

from kflock.config import Config
from kflock.config.loading import load_config
from kflock.config.schema import schema
from kflock.config.settings import setting_keys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = [path for path in sorted((ROOT / "configs").glob("*.yaml")) if path.name != "prefect.yaml"]


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_and_links(page, cli):
    shutil.copytree(ROOT / "configs", "configs")
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():  # the flow has tests of its own, and is slow to start
            cli(*shlex.split(line.replace("kflock run", "kflock fit --config"), comments=True)[1:])
    assert [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.name)
def test_a_config(config, cli):
    jsonschema.validate(yaml.safe_load(config.read_text()), json.loads((ROOT / "configs/schema.json").read_text()))
    shutil.copytree(ROOT / "configs", "configs")
    if load_config(config).compute.scheduler == "threads":
        assert "Stored in" in cli("fit", "--config", f"configs/{config.name}").out


def test_the_reference_and_the_schema_have_every_setting():
    reference, stored = (ROOT / "docs/reference.md").read_text(), json.loads((ROOT / "configs/schema.json").read_text())
    assert [key for key in setting_keys(Config) if "." in key and f"`{key}`" not in reference] == []
    for name, section in schema()["$defs"].items():
        assert list(stored["$defs"][name]["properties"]) == list(section["properties"]), "run `make schema`"
