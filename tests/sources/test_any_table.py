"""A random table, written in any format and dialect and split into any files, gives the same bits and ids."""

import csv
import gzip
import itertools
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import deltalake
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import blobs, stored

from kflock import KMeans
from kflock.config import InputSettings
from kflock.config.loading import load_config
from kflock.jobs.attempts import run_job
from kflock.jobs.job import Job
from kflock.progress import SILENT
from kflock.sources.files import locate
from kflock.sources.opening import open_source
from kflock.sources.source import Request
from kflock.sources.spool import Spool
from kflock.sources.tables import lines, parquet
from kflock.sources.tables.decimals import with_decimal_marks
from kflock.sources.tables.parsing import parse_piece
from kflock.sources.tables.table import open_table
from kflock.stages import load

AWKWARD = ["Zoë ", "a,b", "a;b", 'say "hi" ', "two\nlines", "tab\tbed", "#", "| ", "007", "北京", "=1+"]


def write_text(path, names, rows, rng, style):
    delimiter = ",;\t|"[style.integers(4)]
    decimal = style.choice(list(".,"))
    quoting = [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][style.integers(2)]
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    opener, suffix = [(open, ".csv"), (gzip.open, ".csv.gz")][rng.integers(2)]
    with opener(f"{path}{suffix}", "wt", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=["\n", "\r\n"][rng.integers(2)])
        if rng.random() < 0.3:
            writer.writerows([["Monthly survey", *[""] * (len(names) - 1) * rng.integers(2)], []])
        writer.writerow(names)
        for row in rows:
            writer.writerow([cell if isinstance(cell, str) else repr(cell).replace(".", decimal) for cell in row])
            if rng.random() < 0.02:
                writer.writerow([""] * len(names) * rng.integers(2))


def write_json_lines(path, names, rows, rng, style):
    lines = [json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=rng.random() < 0.5) for row in rows]
    Path(f"{path}.jsonl").write_text("\n".join(lines), encoding="utf-8")


def write_workbook(path, names, rows, rng, style):
    book = openpyxl.Workbook()
    for row in [*[["Monthly survey"], []] * rng.integers(2), names, *rows]:
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"  # text, not a formula
    book.save(f"{path}.xlsx")


def as_arrow(names, rows):
    return pa.table([list(column) for column in zip(*rows, strict=True)], names)


def write_parquet(path, names, rows, rng, style):
    options = {"row_group_size": int(rng.integers(1, 50)), "use_dictionary": rng.random() < 0.5}
    pq.write_table(as_arrow(names, rows), f"{path}.parquet", **options)


def write_delta(path, names, rows, rng, style):
    deltalake.write_deltalake(Path(path).parent, as_arrow(names, rows), mode="append")


WRITERS = [write_text, write_text, write_text, write_json_lines, write_workbook, write_parquet, write_delta]


def random_table(rng):
    count, width = int(rng.integers(12, 200)), int(rng.integers(1, 7))
    values = (blobs(count, width, 3, rng.integers(1000)) * 10.0 ** rng.integers(-1, 3)).round(rng.integers(4, 9))
    starts = rng.choice(AWKWARD, count) if rng.random() < 0.7 else ["c"] * count
    return values, [f"{start}{row}x" for row, start in enumerate(starts)]


def write_parts(folder, values, ids, rng):
    write = WRITERS[rng.integers(len(WRITERS))]
    names = ["id", *(f"f{position}" for position in range(values.shape[1]))]
    rows = [[name, *row] for name, row in zip(ids, values.tolist(), strict=True)]
    cuts = np.unique([0, *rng.integers(1, len(rows), rng.integers(4)), len(rows)])
    style = rng.integers(1 << 30)  # of the dialect that all files share
    folder.mkdir()
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        order = rng.permutation(len(names)) if number else range(len(names))
        part = [[row[position] for position in order] for row in [names, *rows[start:stop]]]
        write(folder / f"part{number * 4}", part[0], part[1:], rng, np.random.default_rng(style))
    if write is not write_delta and rng.random() < 0.1:
        return shutil.make_archive(str(folder), "zip", folder)
    return str(folder)


@given(st.integers(0, 2**32))
def test_any_format_dialect_and_split(seed):
    rng = np.random.default_rng(seed)
    values, ids = random_table(rng)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.5:
            patch.setattr(lines, "_STRETCH_BYTES", int(rng.integers(20, 2000)))
            patch.setattr(lines, "_STRETCH_LINES", 1)
            patch.setattr(parquet, "_SPAN_BYTES", 100)
        if rng.random() < 0.3:
            patch.setattr(load, "spool_room", lambda memory: 0)
        path = write_parts(Path(folder, "in"), values, ids, rng)
        settings = {"input.path": path, "model.k": 3, "output.path": f"{folder}/out.zarr"}
        run_job(Job(load_config(None, settings), SILENT))
        result = stored(f"{folder}/out.zarr")
    expected = KMeans(3, random_state=0).fit(values)
    assert result["ids"].tolist() == ids
    np.testing.assert_array_equal(result["centers"], expected.cluster_centers_)
    np.testing.assert_array_equal(result["labels"], expected.labels_)


@pytest.mark.parametrize("write", [write_text, write_json_lines, write_workbook, write_parquet])
def test_a_piece_and_the_reading_are_all_that_parsing_needs(write, tmp_path, rng, small_pieces):
    values = blobs(90, 3, 3).round(5)
    write(tmp_path / "part", list("abc"), values.tolist(), rng, rng)
    request = Request(InputSettings(path=str(tmp_path)))
    reading = open_source(locate(request.settings), request).reading
    table = with_decimal_marks(open_table(locate(request.settings), request), list("abc"), request)
    found = []
    for piece in reversed(table.pieces()):
        sent = pickle.loads(pickle.dumps((piece, reading)))
        found = [batch.values for batch in parse_piece(*sent, Spool()) if batch.rows] + found
    np.testing.assert_array_equal(np.concatenate(found), values)
