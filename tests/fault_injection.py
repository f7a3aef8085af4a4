"""Gives a job an error, or a kill, at each of its storage calls in turn, and checks what is left and the rerun.

    python tests/fault_injection.py [--stride N] [--storage disk store] [--job fit overwrite sweep] [--fault error kill]

Each trial runs in a forked process, which spares the imports.
"""

import argparse
import errno
import io
import itertools
import os
import pickle
import shutil
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet
import zarr
from reference import blobs

from kflock.results.store.stored import open_result
from kflock_flows.cli import invoke

KILLED = 9
DISK_CALLS = {"open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.scandir", "os.listdir", "os.chmod"}


class Fault:
    """Strikes at one call."""

    kind, moment, calls, struck = None, 0, itertools.count(1), False

    @classmethod
    def call(cls):
        if next(cls.calls) == cls.moment:
            cls.struck = True
            if cls.kind == "kill":
                os._exit(KILLED)
            raise OSError(errno.EIO, "Injected error")


def on_disk_call(event, args):
    """Python's audit hook. Relative names come from removing a tree."""
    if event in DISK_CALLS and not isinstance(args[0], int):
        path = os.fspath(args[0] or "")
        if path.startswith(os.getcwd()) or not os.path.isabs(path):  # noqa: PTH109, PTH117
            Fault.call()


class Upload(io.BytesIO):
    def __init__(self, store, path):
        super().__init__()
        self.store, self.path = store, path

    def close(self):
        """The content is needed until it is committed."""

    def commit(self):
        self.store.pipe_file(self.path, self.getvalue())

    def discard(self):
        self.truncate(0)


class Store(fsspec.AbstractFileSystem):
    """An object store in the working folder. A write is atomic, but there is no renaming and no exclusive create."""

    protocol = "store"

    @staticmethod
    def _file(path):
        return Path("objects", Store._strip_protocol(path).replace("/", "%"))

    @staticmethod
    def _describe(path):
        facts = Store._file(path).stat()
        return {"name": path, "type": "file", "size": facts.st_size, "ETag": facts.st_mtime_ns}

    def _list(self, path):
        below = [
            key for file in Path("objects").iterdir() if (key := file.name.replace("%", "/")).startswith(f"{path}/")
        ]
        names = sorted({f"{path}/{key[len(path) + 1 :].partition('/')[0]}" for key in below})
        return [
            self._describe(name) if name in below else {"name": name, "type": "directory", "size": 0} for name in names
        ]

    def ls(self, path, detail=True, **options):
        Fault.call()
        path = self._strip_protocol(path)
        found = self._list(path) or [self._describe(path)]
        return found if detail else [info["name"] for info in found]

    def info(self, path, **options):
        Fault.call()
        path = self._strip_protocol(path)
        return {"name": path, "type": "directory", "size": 0} if self._list(path) else self._describe(path)

    def cat_file(self, path, start=None, end=None, **options):
        Fault.call()
        return self._file(path).read_bytes()[start:end]

    def pipe_file(self, path, value, **options):
        Fault.call()
        partial = Path(f"upload-{os.urandom(8).hex()}")
        partial.write_bytes(value)
        partial.replace(self._file(path))

    def cp_file(self, path, target, **options):
        self.pipe_file(target, self._file(path).read_bytes())

    def rm_file(self, path):
        Fault.call()
        self._file(path).unlink(missing_ok=True)

    def _open(self, path, mode="rb", **options):
        return io.BytesIO(self.cat_file(path)) if mode == "rb" else Upload(self, path)


fsspec.register_implementation("store", Store)


def forked(function, *args):
    """What the function returns in a process of its own, or KILLED."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        sys.stdout = sys.stderr = said = io.StringIO()
        try:
            outcome = function(*args)
        except BaseException:
            outcome = AssertionError(said.getvalue() + traceback.format_exc())
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(outcome, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        content = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    outcome = status or pickle.loads(content)
    if isinstance(outcome, AssertionError):
        raise outcome
    return outcome


class Job:
    def __init__(self, storage, name):
        self.storage, self.name = storage, name
        self.top = "store://bucket" if storage == "store" else "."
        self.fs = fsspec.filesystem("store" if storage == "store" else "file")

    def command(self, k=3):
        options = {
            "fit": ["-k", k],
            "overwrite": ["-k", k, "--overwrite", "--set", f"output.export={self.top}/parts"],
            "sweep": ["-k", "2..3"],
        }
        return list(map(str, ["fit", f"{self.top}/in.npy", "-o", f"{self.top}/out.zarr", *options[self.name]]))

    def set_up(self):
        Path("objects").mkdir()
        content = io.BytesIO()
        np.save(content, blobs(9000, 2, 5))  # four blocks
        self.fs.pipe_file(f"{self.top}/in.npy", content.getvalue())
        if self.name == "overwrite":
            assert invoke(self.command(k=2)) == 0
        return self.state()

    def state(self):
        """The bytes of every array and of the export, as any reader finds them. None stands for what is absent."""
        result = export = None
        if self.fs.exists(f"{self.top}/out.zarr/zarr.json"):
            open_result(f"{self.top}/out.zarr")  # refuses one that is damaged
            nodes = zarr.open_group(f"{self.top}/out.zarr", mode="r").members(max_depth=None)
            result = {name: node[...].tobytes() for name, node in nodes if isinstance(node, zarr.Array)}
        if parts := sorted(self.fs.glob(f"{self.top}/parts/[!.]*")):
            tables = [pyarrow.parquet.ParquetFile(io.BytesIO(self.fs.cat_file(part))).read() for part in parts]
            export = pyarrow.concat_tables(tables).to_pydict()
        return result, export

    def run(self, kind=None, moment=0):
        """The exit status, and how many calls there were."""
        Fault.kind, Fault.moment, Fault.calls = kind, moment, itertools.count(1)
        if self.storage == "disk":
            sys.addaudithook(on_disk_call)
        status = invoke(self.command())
        assert status == 0 or (status == 1 and Fault.struck), f"status {status}"
        return status, next(Fault.calls) - 1

    def check(self, status, old, new):
        """Checks what a trial left, and runs the job again. Returns what it found."""
        found = self.state()
        assert found[0] in (old[0], new[0]), "the result is neither the old nor the new"
        assert found[1] in (None, old[1], new[1]), "the export is neither the old nor the new"
        assert status != 0 or found == new, "it claimed success"
        again = invoke(self.command())
        is_refused_as_done = again == 2 and found == new and self.name != "overwrite"
        assert again == 0 or is_refused_as_done, f"the rerun has status {again}"
        assert self.state() == new, "the rerun gives other bits"
        left = [path for path in self.fs.find(self.top) if ".kflock" in path or path.endswith(".partial")]
        assert is_refused_as_done or not left, f"the rerun leaves {left}"
        return "new" if found[0] == new[0] else "old" if found[0] else "absent"


def trials(job, kinds, stride):
    """Yields each fault's kind and outcome."""
    with tempfile.TemporaryDirectory() as top:
        folder, before = Path(top, "work").resolve(), Path(top, "before")
        folder.mkdir()
        os.chdir(folder)
        old = forked(job.set_up)
        shutil.copytree(folder, before)
        _, calls = forked(job.run)
        new = forked(job.state)
        for kind, moment in itertools.product(kinds, range(calls, 0, -stride)):
            os.chdir(top)
            shutil.rmtree(folder)
            shutil.copytree(before, folder)
            os.chdir(folder)
            try:
                outcome = forked(job.run, kind, moment)
                yield kind, forked(job.check, outcome if outcome == KILLED else outcome[0], old, new)
            except AssertionError as failure:
                print(f"{job.storage}, {job.name}, {kind} at call {moment}:\n{failure}", file=sys.stderr, flush=True)
                yield kind, "FAILED"
        os.chdir(Path(top).parent)


def warm_up():
    """Loads every library and kernel that a trial needs."""
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")  # its threads are idle
    with tempfile.TemporaryDirectory() as top, chdir(top), redirect_stdout(None), redirect_stderr(io.StringIO()):
        Job("store", "overwrite").set_up()
        invoke([*Job("store", "sweep").command(), "--overwrite"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--stride", type=int, default=1, help="try every Nth call")
    parser.add_argument("--storage", nargs="+", default=["disk", "store"])
    parser.add_argument("--job", nargs="+", default=["fit", "overwrite", "sweep"])
    parser.add_argument("--fault", nargs="+", default=["error", "kill"])
    options = parser.parse_args()
    warm_up()
    failed = False
    for storage, name in itertools.product(options.storage, options.job):
        outcomes = Counter(trials(Job(storage, name), options.fault, options.stride))
        print(storage, name, dict(outcomes), flush=True)
        failed |= any(outcome == "FAILED" for _, outcome in outcomes)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
