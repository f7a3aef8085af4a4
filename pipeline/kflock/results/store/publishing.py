"""Puts a staged result in place, so that the output is always one whole result or absent.

Object stores cannot rename, and disks cannot rename onto a folder. So the new chunks are put beside the old ones, under
the other chunk separator, and one write of the consolidated root switches every reader over.
"""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kflock.errors import RunError
from kflock.results.store.snapshot import ROOT
from kflock.results.store.stored import chunk_keys, first_lost_chunk, nodes_of, root_metadata
from kflock.storage import Place, sync

# Only these are ever removed, so users' own files in a result are left alone.
_ZARR_FILE = re.compile(r"(^|/)(zarr\.json|c([./]\d+)+|\.zarr\.json\.\w+\.partial)$")
_THREADS = 16  # each only waits for the storage


def free_separator(output: Place) -> str:
    """Returns the chunk separator that the present result does not use."""
    arrays = [node for node in nodes_of(root_metadata(output) or {}).values() if node["node_type"] == "array"]
    return "." if arrays and arrays[0]["chunk_key_encoding"]["configuration"]["separator"] == "/" else "/"


def _match_root(output: Place) -> None:
    """Makes the files agree with the root: each node's own metadata, and no chunks but those that it names."""
    root = root_metadata(output)
    nodes = nodes_of(root or {})
    wanted = {ROOT}
    for name, node in nodes.items():
        wanted |= {f"{name}/{ROOT}", *chunk_keys(name, node)}
        if node["node_type"] == "group":
            inside = {key.removeprefix(f"{name}/"): each for key, each in nodes.items() if key.startswith(f"{name}/")}
            node = node | {"consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": inside}}
        file = output / name / ROOT
        content = json.dumps(node).encode()
        if not file.exists() or file.read() != content:
            file.write(content)
    for name in output.files():
        if name not in wanted and _ZARR_FILE.search(name):
            (output / name).remove()
    if output.local:
        for folder in sorted((path for path in Path(output.path).rglob("*") if path.is_dir()), reverse=True):
            with suppress(OSError):  # it is not empty
                folder.rmdir()


def publish(staged: Place, output: Place) -> None:
    """Puts a staged result in the output's place."""
    metadata = root_metadata(staged)
    if not metadata or first_lost_chunk(staged, metadata):
        raise RunError(f"Some of the unfinished result in {staged} was removed. Run the same command again.")
    files = list(staged.files())
    with ThreadPoolExecutor(_THREADS) as pool:
        if staged.local:
            list(pool.map(sync, [(staged / name).path for name in files]))
            if not output.names():
                Path(staged.path).replace(output.path)
                sync(output.parent.path)
                return
        _match_root(output)  # an earlier run may have been killed in here
        chunks = [name for name in files if not name.endswith(ROOT)]
        list(pool.map(lambda name: (staged / name).move_to(output / name), chunks))
    (output / ROOT).write((staged / ROOT).read())
    _match_root(output)
