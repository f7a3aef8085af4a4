import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from inputs import ROWS
from reference import blobs, stored

from kflock import KMeans
from kflock.results.store import writing
from kflock.sources.arrays import cubes

SHAPE = (2, 20, 30)
SEA = np.broadcast_to(np.arange(30) < 10, SHAPE)


@pytest.fixture
def scene(monkeypatch):
    monkeypatch.setattr(cubes, "_SLAB_BYTES", 7000)
    monkeypatch.setattr(writing, "_CHUNK_CELLS", 200)
    values = np.where(SEA[..., None], np.nan, blobs(1200, 3, 4).round(2).reshape(*SHAPE, 3))
    coords = {
        "time": pd.date_range("2027-01-01", periods=2),
        "y": np.arange(20.0),
        "x": np.arange(30.0),
        "band": list("rgb"),
    }
    light = xr.DataArray(values, coords, attrs={"grid_mapping": "crs"}).transpose("time", "band", "y", "x")
    light.encoding = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -32768}
    return xr.Dataset({"light": light, "crs": ((), 7, {"crs_wkt": "WGS 84"})})


@pytest.mark.filterwarnings("ignore:.*(Consolidated|Zarr V3)")
@pytest.mark.parametrize(
    ("source", "missing"), [("in.zarr", "error"), ("in.zarr", "mean"), ("in.zarr/light", "drop"), ("in.nc", "error")]
)
def test_a_packed_cube_gives_a_map(source, missing, scene, cli):
    scene.to_netcdf("in.nc", engine="h5netcdf")
    scene.chunk(x=10, y=10).to_zarr("in.zarr")
    assert "feature_dims" in cli("fit", source, "-k", 4, "-o", "out.zarr", status=2).err
    for _ in range(2):
        cli(
            "fit",
            source,
            "-k",
            4,
            "-o",
            "out.zarr",
            "--overwrite",
            "--set",
            f"input={{feature_dims: [band], missing: {missing}}}",
        )
    result = xr.open_zarr("out.zarr")
    assert result.labels.dims == ("time", "y", "x")
    assert result.labels.dtype == np.int32
    np.testing.assert_array_equal(result.labels == -1, SEA)
    land = scene.light.transpose(..., "band").to_numpy()[~SEA]
    np.testing.assert_array_equal(
        result.labels.to_numpy()[~SEA], KMeans(4, init=result.centers.values, max_iter=0).fit(land).labels_
    )
    if source != "in.zarr/light":
        np.testing.assert_array_equal(result.time, scene.time)
        assert result.feature.to_numpy().tolist() == list("rgb")
        assert (result[result.labels.grid_mapping].crs_wkt, int(result.crs)) == ("WGS 84", 7)
    cli("export", "out.zarr", "out.csv")
    assert list(pd.read_csv("out.csv")) == ["id", "label", "distance", "time", "y", "x"]


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_arrays_as_features(scene, cli):
    scene.light.isel(time=0, drop=True).to_dataset("band").to_zarr("in.zarr")
    assert "input.array" in cli("fit", "in.zarr", "-k", 4, "-o", "out.zarr", status=2).err
    cli("fit", "in.zarr", "-k", 4, "-o", "out.zarr", "--set", "input.array=[r, b]")
    cli("predict", "out.zarr", "in.zarr", "-o", "again.zarr")
    assert stored("out.zarr")["feature"].tolist() == ["r", "b"]
    np.testing.assert_array_equal(stored("again.zarr")["labels"], stored("out.zarr")["labels"])


def test_an_array_of_a_plain_group(cli):
    group = zarr.create_group("in.zarr")
    group["a"], group["deep/b"] = blobs(50, 2, 2), blobs(60, 3, 2)
    assert "a, deep/b" in cli("fit", "in.zarr", "-k", 2, "-o", "out.zarr", status=2).err
    cli("fit", "in.zarr", "-k", 2, "-o", "out.zarr", "--set", "input.array=deep/b")
    assert stored("out.zarr")["centers"].shape == (2, 3)


@pytest.mark.filterwarnings("ignore:.*(Consolidated|Zarr V3)")
@pytest.mark.parametrize("source", ["in.zarr", "in.zarr/light", "in.nc"])
@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_nodata_is_left_out(source, dtype, scene, cli):
    light = scene.light.fillna(-9999).astype(dtype).drop_encoding().assign_attrs(nodata=-9999)
    light.to_netcdf("in.nc", engine="h5netcdf")
    light.to_zarr("in.zarr")
    cli("fit", source, "-k", 4, "-o", "out.zarr", "--set", "input.feature_dims=band")
    np.testing.assert_array_equal(stored("out.zarr")["labels"] == -1, SEA)


@pytest.mark.parametrize("unlimited", [[], ["y"], ["band"]])
@pytest.mark.parametrize("span", [1, 2000, 1 << 22])
def test_a_classic_netcdf_file_of_any_layout(unlimited, span, kf, monkeypatch):
    monkeypatch.setattr("kflock.sources.arrays.classic_netcdf._SPAN_BYTES", span)
    cube = xr.DataArray(ROWS.reshape(12, 5, 4), {"y": np.arange(12.0)}, ("y", "x", "band")).transpose(*unlimited, ...)
    xr.Dataset({"v": cube, "w": cube.astype("i2")}).to_netcdf("t.nc", engine="scipy", unlimited_dims=unlimited)
    np.save("t.npy", ROWS)
    result = kf.reads("t.nc", "array=v", "feature_dims=[band]")
    np.testing.assert_array_equal(result["y"], np.arange(12))
    np.testing.assert_array_equal(result["centers"], kf.reads("t.npy")["centers"])
