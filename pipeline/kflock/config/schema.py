"""Prints the config's JSON Schema, for editors."""

import json
from typing import Any

from kflock.config.settings import Config

_RANGE = {"type": "string", "pattern": r"^\d+ *\.\. *\d+$"}


def schema() -> dict[str, Any]:
    """The settings, and the shorter ways in which a file may write them."""
    whole = Config.model_json_schema()
    model = whole["$defs"]["ModelSettings"]
    sweep = whole["properties"]["sweep"]["anyOf"][0]
    model["properties"]["k"] = {"anyOf": [model["properties"]["k"], _RANGE, {"type": "array"}]}
    model["properties"]["tol"]["type"] = ["number", "string"]  # YAML 1.1 reads 1e-4 as text
    sweep["additionalProperties"] = {"anyOf": [sweep["additionalProperties"], _RANGE]}
    for name in ("array", "feature_dims", "columns"):
        whole["$defs"]["InputSettings"]["properties"][name]["anyOf"].append({"type": "string"})
    model["properties"]["metric"] = {"anyOf": [{"enum": model["properties"]["metric"]["enum"]}, {"type": "null"}]}
    whole["$defs"]["InputSettings"]["properties"]["feature_dims"]["anyOf"].append({"type": "integer"})
    del model["required"]  # a sweep may supply k
    return whole | {"title": "kflock config", "required": ["input", "output"]}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
