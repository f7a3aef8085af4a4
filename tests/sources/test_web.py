"""Inputs and results on a plain web server, which sends no ETag and no ranges, and in zip files."""

import functools
import http.server
import os
import shutil
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from inputs import FRAME, GROUP, ROWS, assert_groups, joined, write

import kflock
from kflock.storage import Place

TOKEN = "T0KENT0KEN"


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if self.server.status:
            return self.send_error(self.server.status)
        if "/signed/" in self.path and not self.path.endswith(TOKEN):
            return self.send_error(403)
        return super().send_head()

    def list_directory(self, path):
        return super().list_directory(path) if self.server.lists else self.send_error(404)

    def log_message(self, *args):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **options):
        assert host == "127.0.0.1"
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.handle_error = lambda *request: None  # kflock hangs up once it has seen the first lines
        server.url, server.status, server.lists = f"http://127.0.0.1:{server.server_port}", None, False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_long_table(kf, web):
    write("t.csv", ["a,b,c,d", *[joined(row, ",") for row in ROWS] * 300])
    kf.reads(f"{web.url}/t.csv", groups=np.tile(GROUP, 300))


@pytest.mark.parametrize("name", ["t.npy", "t.parquet", "t.xlsx", "t.zip"])
def test_a_file_that_is_read_in_parts(name, kf, web):
    np.save("t.npy", ROWS)
    FRAME.to_parquet("t.parquet")
    FRAME.to_excel("t.xlsx", index=False)
    shutil.make_archive("t", "zip", ".", "t.npy")
    kf.reads(f"{web.url}/{name}")


def test_no_path_leads_above_its_host():
    top = Place.of("http://127.0.0.1:1/folder/t.parquet").parent.parent
    assert top.path == top.parent.path == "http://127.0.0.1:1"


def test_a_pattern_of_parquet_files(kf, web):
    web.lists = True
    Path("parts").mkdir()
    FRAME[:30].to_parquet("parts/1.parquet", index=False)
    FRAME[30:].to_parquet("parts/2.parquet", index=False)
    kf.reads(f"{web.url}/parts/*.parquet")


@pytest.mark.parametrize("name", ["t.csv", "*.csv"])
def test_a_change_of_neither_size_nor_time_is_seen(name, kf, web):
    web.lists = True
    Path("in").mkdir()
    FRAME.to_csv("in/t.csv", index=False)
    kf.reads(f"{web.url}/in/{name}")
    assert len(kf.export("--with-input")) == 60
    before = Path("in/t.csv").stat()
    FRAME[::-1].to_csv("in/t.csv", index=False)
    os.utime("in/t.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "has changed" in kf.run("export", "out.zarr", "a.csv", "--with-input", status=2).err


@pytest.mark.parametrize("name", ["t.csv", "t.zarr", "store"])
@pytest.mark.parametrize(("answer", "status"), [(500, 1), (503, 1), (429, 1), (403, 2), (404, 2)])
def test_only_a_failure_that_may_pass_is_worth_another_try(name, answer, status, kf, web):
    web.status = answer
    url = f"{web.url}/{name}?a=it's&sig={TOKEN}"
    said = kf.run("fit", url, "-k", 3, "-o", "out.zarr", status=status, settings=["storage_options.retry_wait=0"])
    assert ("does not exist" if answer == 404 else str(answer)) in said.err
    assert TOKEN not in said.err


@pytest.mark.parametrize("query", [TOKEN, f"a=it's&sig={TOKEN}"])
def test_a_signed_address_is_not_stored_and_can_be_given_again(query, kf, web):
    Path("signed").mkdir()
    FRAME.to_csv("signed/t.csv", index=False)
    kf.reads(url := f"{web.url}/signed/t.csv?{query}")
    assert TOKEN not in repr(kf.said) + Path("out.zarr/zarr.json").read_text()
    assert "--set input.path" in kf.run("export", "out.zarr", "a.csv", "--with-input", status=2).err
    assert len(kf.export("--with-input", "--set", f"input.path={url}")) == 60


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("lists", [False, True])
def test_a_zarr_array(version, lists, kf, web):
    web.lists = lists
    zarr.create_array("signed/rows", data=ROWS, chunks=(25, 4), zarr_format=version)
    kf.reads(f"{web.url}/signed/rows?sig={TOKEN}")


@pytest.mark.filterwarnings("ignore:Consolidated")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("consolidated", "lists", "path", "settings"),
    [(True, False, "", []), (False, True, "", []), (False, False, "", ["array=v"]), (False, False, "/v", [])],
)
def test_a_zarr_group_keeps_its_coordinates(version, consolidated, lists, path, settings, kf, web):
    web.lists = lists
    cube = xr.Dataset({"v": (("site", "band"), ROWS)}, {"site": np.arange(60) * 7})
    cube.to_zarr("t.zarr", zarr_format=version, consolidated=consolidated)
    np.testing.assert_array_equal(kf.reads(f"{web.url}/t.zarr{path}", *settings)["ids"], cube.site)


def test_a_zarr_chunk_that_changes_during_a_run_is_seen(kf, web, before_stage):
    array = zarr.create_array("t.zarr", data=ROWS, chunks=(25, 4))
    before_stage("persist", lambda: array.__setitem__(30, 9))
    assert "changed while" in kf.run("fit", f"{web.url}/t.zarr", "-k", 3, "-o", "out.zarr", status=1).err


@pytest.mark.parametrize("path", ["flat.zip", "nested.zip", "zip://::flat.zip", "zip://t.zarr::nested.zip"])
def test_a_zarr_array_in_a_zip(path, kf):
    zarr.create_array("t.zarr", data=ROWS, chunks=(25, 4))
    shutil.make_archive("flat", "zip", "t.zarr")
    shutil.make_archive("nested", "zip", ".", "t.zarr")
    kf.reads(path)


@pytest.mark.parametrize("path", ["{url}/out.zarr", "flat.zip", "nested.zip", "zip://out.zarr::nested.zip"])
def test_a_result(path, kf, web):
    np.save("t.npy", ROWS)
    kf.reads("t.npy")
    shutil.make_archive("flat", "zip", "out.zarr")
    shutil.make_archive("nested", "zip", ".", "out.zarr")
    path = path.format(url=web.url)
    assert_groups(kf.export(result=path).label)
    assert_groups(kf.predict("t.npy", model=path))
    assert_groups(kflock.load(path).labels_)
