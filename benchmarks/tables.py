"""What reading a table adds to a fit, and what joining labels to it costs, beside Polars."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.timing import KFLOCK, chosen, heads, line, program, ratio
from benchmarks.workloads import mixture

ROUNDS = 3  # the contenders take turns, and each one's best round counts
BUDGET = "--set=compute.memory=1GB"


def customers():
    rows = (mixture(3_000_000, 20, 30, seed=3).astype("f8") * 10).round(4)
    ids = [f"C{number * 7919 % 10**8:08}" for number in range(len(rows))]
    return rows, pa.table({"customer": ids} | {f"f{position}": column for position, column in enumerate(rows.T)})


def embeddings():
    rows = mixture(1_000_000, 384, 100, seed=4)
    vectors = pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype="i4") * 384, rows.ravel())
    return rows, pa.table({"id": np.arange(len(rows)) + 5, "embedding": vectors})


# PyArrow quotes all text, and writes row groups of a million rows. Polars does neither.
TABLES = {
    "3M x 20, CSV by Polars": (customers, "in.csv", lambda table, path: polars.DataFrame(table).write_csv(path)),
    "3M x 20, CSV by PyArrow": (customers, "in.csv", pyarrow.csv.write_csv),
    "3M x 20, Parquet by Polars": (
        customers,
        "in.parquet",
        lambda table, path: polars.DataFrame(table).write_parquet(path),
    ),
    "3M x 20, Parquet by PyArrow": (customers, "in.parquet", pyarrow.parquet.write_table),
    "1M x 384, Parquet by Polars": (
        embeddings,
        "in.parquet",
        lambda table, path: polars.DataFrame(table).write_parquet(path),
    ),
    "1M x 384, Parquet by PyArrow": (embeddings, "in.parquet", pyarrow.parquet.write_table),
}


def polars_seconds(folder, name, write=False, with_import=False):
    """In a new process, whose start does not count."""
    kind = Path(name).suffix[1:]
    work = f"polars.read_{kind}('{name}')" + (f".write_{kind}('peer.{kind}')" if write else "")
    start = "began=time.perf_counter();import polars" if with_import else "import polars;began=time.perf_counter()"
    code = f"import time;{start};{work};print(time.perf_counter()-began)"
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=folder)), 0


def fit(folder, name, output, *options):
    return program(*KFLOCK, "fit", name, "-k", 16, "-o", output, "--overwrite", *options, cwd=folder)


def export(folder, name, *options):
    target = Path(name).with_stem("joined")
    return program(*KFLOCK, "export", "table.zarr", target, "--with-input", "--overwrite", *options, cwd=folder)


def best_times(works):
    """Each runs twice in a row: on a virtual machine, memory that was just in use is far quicker to get."""
    rounds = [[min(work()[0], work()[0]) for work in works] for _ in range(ROUNDS)]
    return np.min(rounds, axis=0).tolist()


def measure(folder, name):
    from_npy, from_table, reading, importing_too, joining, copying = best_times(
        [
            lambda: fit(folder, "in.npy", "array.zarr"),
            lambda: fit(folder, name, "table.zarr"),
            lambda: polars_seconds(folder, name),
            lambda: polars_seconds(folder, name, with_import=True),
            lambda: export(folder, name),
            lambda: polars_seconds(folder, name, write=True),
        ]
    )
    added = from_table - from_npy
    peaks = [round(peak / 1e6) for _, peak in (fit(folder, name, "table.zarr", BUDGET), export(folder, name, BUDGET))]
    read = from_npy, added, reading, ratio(added, reading), importing_too, ratio(added, importing_too)
    return *read, joining, copying, ratio(joining, copying), *peaks


def tables():
    heads(
        *("k=16", "fit from .npy", "the table adds", "Polars reads", "ratio", "with its import", "ratio"),
        *("export", "Polars reads and writes", "ratio", "peak MB under 1GB: fit", "export"),
    )
    for title in chosen(TABLES):
        make, name, write = TABLES[title]
        with tempfile.TemporaryDirectory() as folder:
            rows, table = make()
            np.save(f"{folder}/in.npy", rows)
            write(table, f"{folder}/{name}")
            del rows, table
            os.sync()  # or the first rounds would share the disk with this
            line(title, *measure(folder, name))


def columns():
    """What a table adds to a fit from .npy should grow as its width does."""
    heads("200 rows, columns", "fit from .npy", "Parquet adds", "CSV adds")
    for width in (5000, 20_000, 80_000):
        rows = np.random.default_rng(0).random((200, width)).round(4)
        frame = polars.DataFrame(rows)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/in.npy", rows)
            frame.write_parquet(f"{folder}/in.parquet")
            frame.write_csv(f"{folder}/in.csv")
            names = "in.npy", "in.parquet", "in.csv"
            from_npy, *others = best_times([lambda name=name, at=folder: fit(at, name, "out.zarr") for name in names])
        line(f"{width:,}", from_npy, *(seconds - from_npy for seconds in others))
