"""Every data file of a folder, pattern, archive or Delta table is read once, or the run stops and names it."""

import bz2
import gzip
import json
import lzma
import os
import shutil
import struct
import tarfile
import uuid
import zipfile
import zlib
from pathlib import Path

import deltalake
import fsspec
import numpy as np
import pyarrow as pa
import pytest
import zarr
from inputs import FRAME, GROUP, ROWS, assert_groups, without_first, write

CSV = FRAME.to_csv(index=False).encode()


def halves(first, second):
    for name, part in ((first, FRAME[:30]), (second, FRAME[30:])):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        if "parq" in name:
            part.reset_index(drop=True).to_parquet(name)
        else:
            part.to_csv(name, index=False)


@pytest.mark.parametrize(
    "names",
    [
        ("licensed.csv", "unlicensed.csv"),
        ("license.csv", "readme.csv"),
        ("A.CSV", "b.txt"),
        ("a.csv", "part-00001"),
        ("a.csv", "a.csv.1"),
        ("a.log", "b.log"),
        ("a.csv", "b.csv.gz"),
        ("a [1].csv", "b*.csv"),
        ("a.parquet", "parq-000000_0"),
        ("_k=1/a.parquet", "_k=2/a.parquet"),
    ],
    ids=str,
)
def test_whatever_its_name(names, kf):
    halves(*(f"t/{name}" for name in names))
    kf.reads("t")


def test_companions_are_passed_over_and_named(kf):
    halves("t/a.parquet", "t/b.parquet")
    for name in (
        "_SUCCESS",
        ".a.parquet.crc",
        "README.md",
        "LICENSE",
        "_temporary/0/c.parquet",
        ".git/x",
        ".c.parquet",
    ):
        write(f"t/{name}", ["1,2"])
    write("t/schema.json", ['{"a": "double"}'])
    kf.reads("t")
    assert "Passed over .c.parquet, LICENSE, README.md, schema.json" in kf.said.err


@pytest.mark.parametrize(
    "name", ["_b.csv", "_old/b.csv", "a.csv.bak", "a.csv~", "a.csv.gz", "b.parquet", "b.xlsx", "b.orc", "b.json"]
)
def test_a_doubtful_file_stops_the_run(name, kf):
    halves("t/a.csv", f"t/{name}")
    if name.endswith(".xlsx"):
        FRAME.to_excel(f"t/{name}")
    if name.endswith(".json"):
        FRAME.to_json(f"t/{name}", orient="records")
    kf.refuses("t", name)
    kf.reads("t/[!_]*.csv", groups=GROUP[:30])


@pytest.mark.parametrize("path", ["t", "t/*/*.parquet", "t/**/*.parquet", "t/year=*"])
def test_linked_folders(path, kf):
    halves("t/year=1/part.parquet", "disk/year=2/part.parquet")
    Path("t/year=2").symlink_to(Path("disk/year=2").absolute())
    Path("t/year=1/up").symlink_to("..")
    kf.reads(path)


def test_results_and_empty_parts_beside_the_data(kf):
    halves("t/b.csv", "t/c.csv")
    write("t/a.csv", ['""'])
    for _ in range(2):
        kf.run("fit", "t", "-k", 3, "-o", "t/result.zarr", "--overwrite")
    assert "Passed over a.csv: no rows" in kf.said.err
    assert_groups(kf.export("--with-input", result="t/result.zarr").label)


def test_an_archive_of_the_files_beside_it(kf):
    halves("t/a.csv", "t/b.csv")
    shutil.move(shutil.make_archive("all", "zip", "t"), "t")
    kf.refuses("t", "all.zip")


def test_a_file_is_read_once_and_a_broken_link_is_named(kf):
    halves("t/m.csv", "t/n.csv")
    Path("t/latest.csv").symlink_to("n.csv")
    kf.reads("t")
    Path("t/gone.csv").symlink_to("nowhere.csv")
    kf.refuses("t", "gone.csv")


def test_an_unreadable_folder_stops_the_run(kf, monkeypatch):
    halves("t/a.csv", "t/secret/b.csv")
    scandir = os.scandir

    def refuse(path):  # permissions do not bind root, as whom tests may run
        if str(path).endswith("secret"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    kf.refuses("t", "secret")


@pytest.mark.parametrize("path", ["data/*.csv", "data", "data/[ab].csv"])
def test_glob_signs_in_a_configs_folder_are_letters(path, kf):
    halves("job [1]*/data/a.csv", "job [1]*/data/b.csv")
    write("job 1/data/a.csv", ["a,b", "1,2"])
    write("job [1]*/c.yaml", [f"{{input: {{path: '{path}'}}, model: {{k: 3}}, output: {{path: out.zarr}}}}"])
    kf.run("fit", "--config", "job [1]*/c.yaml")
    assert_groups(kf.export("--with-input", result="job [1]*/out.zarr").label)
    said = kf.run("export", "job [1]*/out.zarr", "job [1]*/data/a.csv", "--overwrite", status=2)
    assert "never overwritten" in said.err


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_archives(kind, suffix, kf):
    halves(f"t/in/part2.{suffix}", f"t/in/part10.{suffix}")
    write(f"t/__MACOSX/in/._part2.{suffix}", ["junk"])
    write("t/README.txt", ["About these rows"])
    kf.reads(shutil.make_archive("table", kind, "t"))
    np.testing.assert_array_equal(kf.export("--with-input")[list("abcd")], ROWS)


def test_a_folder_of_archives_and_a_zipped_store(kf):
    halves("t/1.csv.zip", "t/2.csv.zip")
    kf.reads("t")
    zarr.create_array("z/rows.zarr", data=ROWS)
    kf.reads(shutil.make_archive("rows", "zip", "z"))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_archive_stays_in_its_folder_and_loses_no_file(kf, tmp_path):
    Path("rows.csv").write_bytes(CSV)
    with tarfile.open("t.tar", "w") as archive:
        archive.add("rows.csv", f"{'../' * 9}{tmp_path}/outside.csv")
    kf.reads("t.tar")
    assert not Path("outside.csv").exists()
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("a.csv", CSV)
        archive.writestr("a.csv", CSV)
    kf.refuses("t.zip", "two files named a.csv")


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, lambda text: pa.compress(text, "zstd", asbytes=True)]
)
def test_compressed_whatever_its_name_and_never_cut_short(compress, kf):
    Path("t.csv").write_bytes(compress(CSV))
    kf.reads("t.csv")
    Path("t.csv").write_bytes(compress(CSV)[:-30])
    kf.refuses("t.csv", "damaged")


@pytest.mark.parametrize(
    ("name", "lines", "cause"),
    [
        ("t.arff", ["1,2"], "ARFF"),
        ("t.txt", ["% about", "@RELATION t", "@attribute a real", "@data", *map(str, range(9))], "ARFF"),
        ("t.txt", ["%%MatrixMarket matrix coordinate real general", "3 3 3", "1 1 2", "2 2 3"], "Matrix Market"),
        ("t.json", [FRAME.to_json(orient="records")], "JSON Lines"),
        ("t.csv", ["<!DOCTYPE html>", "<p>1,2</p>"], "HTML"),
    ],
)
def test_formats_that_are_not_read_are_named(name, lines, cause, kf):
    kf.refuses(write(name, lines), cause)


@pytest.mark.parametrize(
    ("mark", "cause"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
@pytest.mark.parametrize("path", ["t", "t/data", "t/data/*.parquet"])
def test_tables_with_old_rows_in_their_files_are_named(mark, cause, path, kf):
    halves("t/data/a.parquet", "t/data/b.parquet")
    write(f"t/{mark}", ["{}"])
    kf.refuses(path, cause)


@pytest.mark.parametrize("path", ["t", "t/**/*.parquet", "t/kind=*", "memory://lake/t"])
def test_a_delta_table_has_its_newest_rows(path, kf):
    frame = FRAME.assign(kind="x y")
    changes = {"delta.enableChangeDataFeed": "true"}
    deltalake.write_deltalake("t", (FRAME + 50).assign(kind="x y"), partition_by="kind", configuration=changes)
    deltalake.write_deltalake("t", frame[:30].reset_index(drop=True), mode="overwrite")
    deltalake.write_deltalake("t", frame[30:].reset_index(drop=True), mode="append")
    deltalake.write_deltalake("t", (FRAME + 70).assign(kind="z"), mode="append")
    deltalake.DeltaTable("t").delete("a > 60")
    if "://" in path:
        fsspec.filesystem("memory").put("t/", path, recursive=True)
    kf.reads(path)
    np.testing.assert_array_equal(kf.export("--with-input")[list("abcd")], ROWS)


def test_a_column_that_a_delta_table_gained_is_missing_in_its_old_rows(kf):
    deltalake.write_deltalake("t", FRAME[:6].drop(columns="d"))
    deltalake.write_deltalake("t", FRAME[6:].reset_index(drop=True), mode="append", schema_mode="merge")
    kf.reads("t", "missing=drop", groups=without_first(6))


def test_a_delta_table_that_lost_a_file(kf):
    for _ in range(2):
        deltalake.write_deltalake("t", FRAME, mode="append")
    lost = next(Path("t").glob("*.parquet"))
    lost.unlink()
    kf.refuses("t", lost.name)


def test_a_delta_tables_deletion_vectors(kf):
    """Spark deletes rows by marking them in a Roaring bitmap. This one is written as the Delta protocol describes."""
    deltalake.write_deltalake("t", FRAME)
    deleted = [0, 1, 2, 30, 31, 32]
    bitmap = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(deleted) - 1, 16)
    bitmap += struct.pack(f"<{len(deleted)}H", *deleted)
    framed = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    Path(f"t/deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(framed)
    log = Path("t/_delta_log/00000000000000000000.json")
    actions = [json.loads(line) for line in log.read_text().splitlines()]
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 6}
    for action in actions:
        action.get("protocol", {}).update(minReaderVersion=3, minWriterVersion=7, **features)
        action.get("add", {}).update(deletionVector=vector)
    write(log, map(json.dumps, actions))
    kf.reads("t", groups=np.delete(GROUP, deleted))
    np.testing.assert_array_equal(kf.export("--with-input")[list("abcd")], np.delete(ROWS, deleted, 0))
