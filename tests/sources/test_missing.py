"""Missing is missing, however a format says so."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from inputs import FRAME, GROUP, ROWS, assert_groups, without_first
from reference import stored

import kflock
from kflock.sources.preprocessing.codes import refuse_undeclared_codes

pytestmark = pytest.mark.filterwarnings("ignore:.*(Consolidated|Zarr V3)")
BANDS = "feature_dims=band"


def scene(values=ROWS, fill=None, **attributes):
    """A cube of 6 x 10 cells, whose first ten may hold a fill value."""
    values = values.reshape(6, 10, 4).copy()
    if fill is not None:
        values[0] = fill
    return xr.Dataset({"v": (("y", "x", "band"), values, attributes)}, {"y": np.arange(6.0), "x": np.arange(10.0)})


def save(frame, name):
    if name.endswith("npy"):
        np.save(name, frame.to_numpy("f4"))
    elif name.endswith("zarr"):
        zarr.create_array(name, data=frame.to_numpy(), chunks=(7, 3))
    else:
        {"csv": frame.to_csv, "uet": frame.to_parquet, "lsx": frame.to_excel}[name[-3:]](name, index=False)
    return name


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "t.npy", "t.zarr"])
@pytest.mark.parametrize("code", [-9999, -999.9, 999, 1e20])
def test_a_usual_code_stops_the_run_until_it_is_declared(name, code, kf):
    frame = FRAME.assign(b=FRAME.b.where(np.arange(60) >= 6, code))
    kf.refuses(save(frame, name), "input.missing_values", "scale=log")
    advised = kf.said.err.partition("input.missing_values to ")[2].partition(";")[0]
    kf.refuses(name, "input.missing", f"missing_values={advised}")
    kf.reads(name, f"missing_values={advised}", "missing=drop", groups=without_first(6))
    assert_groups(kf.predict(name), without_first(6))
    assert_groups(kflock.load("out.zarr").predict(frame), without_first(6))
    assert np.isclose(kf.fit(name, "missing_values=[]")["centers"], code).any()


def test_one_code_among_many_rows_and_in_new_ones(kf):
    rows = np.tile(ROWS, (500, 1))
    np.save("clean.npy", rows)
    rows[29_000, 3] = -9999
    np.save("t.npy", rows)
    kf.refuses("t.npy", "-9999 in x3")
    kf.fit("clean.npy")
    assert "input.missing_values" in kf.predict("t.npy", status=2)


@pytest.mark.parametrize(
    ("column", "is_doubted"),
    [
        ([-9999, *range(20_000, 90_000, 1000)], True),
        ([999, *range(18, 90)], True),
        ([-9999] * 20, True),
        ([-9999, -8888, *range(20)], True),
        ([9999, 9998, *range(20)], True),
        ([-9999, *range(-9000, 9000, 500)], False),
        ([999, *range(5, 800, 20)], False),
        ([999, 10, 12], False),
        ([-5000, *range(20)], False),
    ],
)
def test_only_a_code_far_from_the_other_values_is_doubted(column, is_doubted):
    try:
        refuse_undeclared_codes(None, np.array(column)[:, None])
    except ValueError:
        assert is_doubted
    else:
        assert not is_doubted


def test_a_new_value_within_the_models_range_is_no_code(kf):
    np.save("t.npy", ROWS * 100 - 120)
    kf.fit("t.npy")
    np.save("one.npy", [[-99.0, -100, 280, 0]])
    assert kf.predict("one.npy").tolist() == [stored("out.zarr")["labels"][0]]


def test_a_code_among_packed_values(kf):
    scene(PACKED, -9999, scale_factor=0.01).to_netcdf("t.nc", engine="h5netcdf")
    kf.refuses("t.nc", "[-9999]", BANDS)
    kf.reads("t.nc", BANDS, "missing_values=[-9999]", groups=without_first(10))


def test_arrays_that_need_no_decoding(kf):
    with h5py.File("t.h5", "w") as file:
        file["X"] = ROWS
    kf.reads("t.h5")
    scene((ROWS * 40 + 20).astype("u1")).to_netcdf("t.nc", engine="h5netcdf")
    kf.reads("t.nc", BANDS)


def test_words_and_whole_columns_of_codes(kf):
    FRAME.assign(b=FRAME.b.where(np.arange(60) >= 6, "Refused"), e=-9999).to_csv("t.csv", index=False)
    kf.refuses("t.csv", "input.missing_values")
    kf.reads("t.csv", "missing_values=[refused, -9999]", "missing=drop", groups=without_first(6))


PACKED = (ROWS * 100).astype("i2")
CONVENTIONS = {
    "valid_range": scene(ROWS, 250, valid_range=[-9.0, 9.0]),
    "valid_min": scene(ROWS, -50, valid_min=-9.0),
    "valid_max": scene(ROWS.astype("f4"), 50, valid_max=float(ROWS.max())),
    "packed limits": scene(PACKED, 2000, scale_factor=0.01, valid_range=np.int16([-900, 900])),
    "unpacked limits": scene(PACKED, 2000, scale_factor=0.01, valid_range=[-9.0, 9.0]),
    "unsigned": scene((ROWS * 40 + 20).astype("u1").view("i1"), -1, _Unsigned="true", valid_range=np.int8([0, -6])),
    "two missing values": scene(ROWS, [77, 78, 77, 78], missing_value=[77.0, 78.0]),
    "nodata as text": scene(ROWS, 77, nodata="77"),
    "nodatavals": scene(PACKED, 7777, nodatavals=[7777] * 4),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
@pytest.mark.parametrize("path", ["t.nc", "t.zarr", "t.zarr/v"])
def test_every_convention(convention, path, kf):
    cube = CONVENTIONS[convention]
    if path == "t.nc":
        cube.to_netcdf(path, engine="h5netcdf")
    else:
        attributes = {name: np.asarray(value).tolist() for name, value in cube.v.attrs.items()}
        zarr.create_group("t.zarr").create_array(
            "v", data=cube.v.values, dimension_names=cube.v.dims, attributes=attributes
        )
    kf.reads(path, BANDS, groups=without_first(10))


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
@pytest.mark.parametrize(("values", "fill"), [(ROWS.astype("f4"), 9.969209968386869e36), (PACKED, -32767)])
def test_netcdfs_default_fill(engine, values, fill, kf):
    scene(values, fill).to_netcdf("t.nc", engine=engine, encoding={"v": {"_FillValue": None}})
    kf.reads("t.nc", BANDS, groups=without_first(10))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("named", [["t.zarr/g/v"], ["t.zarr/g"], ["t.zarr", "array=g/v"], ["t.zarr"]], ids=str)
def test_a_zarr_fill_value_by_whichever_path(version, named, kf):
    cube = scene(ROWS, np.nan)
    cube.to_zarr("t.zarr", group="g", zarr_format=version, encoding={"v": {"_FillValue": -7777.0}})
    np.testing.assert_array_equal(kf.reads(*named, BANDS, groups=without_first(10))["x"], cube.x)


@pytest.mark.parametrize(("fill", "groups"), [(0, GROUP), (-7777, without_first(10))])
def test_a_plain_arrays_fill_value_is_missing_unless_it_is_the_default(fill, groups, kf):
    values = ROWS.round().astype("i2")
    values[groups < 0] = fill
    array = zarr.create_array("t.zarr", data=values, fill_value=fill, zarr_format=2)
    kf.reads("t.zarr", "missing=drop", groups=groups)
    assert_groups(kflock.load("out.zarr").predict(array), groups)


@pytest.mark.parametrize("bands", [None, list("rgxbn")])
def test_an_empty_band_is_left_out(bands, kf):
    cube = scene(ROWS, np.nan).pad(band=(0, 1)).isel(band=[0, 1, 4, 2, 3])
    (cube.assign_coords(band=bands) if bands else cube).to_netcdf("t.nc", engine="h5netcdf")
    result = kf.reads("t.nc", BANDS, groups=without_first(10))
    assert result["input"]["left_out"] == {"x" if bands else "x2": "empty"}
    assert_groups(kf.predict("t.nc"), without_first(10))


@pytest.mark.parametrize("name", ["t.npy", "t.zarr"])
def test_only_a_wholly_empty_column_is_left_out(name, kf):
    frame = pd.concat([FRAME] * 3).assign(empty=np.nan, late=[np.nan] * 179 + [1])
    assert kf.fit(save(frame, name), "missing=mean")["input"]["left_out"] == {"x4": "empty"}


def test_groups_keep_their_own_grids(kf):
    cube = scene()
    cube.isel(x=slice(0, None, 2), y=slice(0, None, 2)).to_netcdf("t.nc", group="coarse", engine="h5netcdf")
    cube.to_netcdf("t.nc", group="fine", engine="h5netcdf", mode="a")
    cube.assign_coords(x=cube.x + 0.5).to_netcdf("t.nc", group="shifted", engine="h5netcdf", mode="a")
    np.testing.assert_array_equal(kf.reads("t.nc", "array=fine/v", BANDS)["x"], cube.x)
    np.testing.assert_array_equal(kf.reads("t.nc", "array=shifted/v", BANDS)["x"], cube.x + 0.5)
    kf.refuses("t.nc", "one grid", "array=[fine/v, shifted/v]", BANDS)


def test_a_dimension_named_row(kf):
    scene().rename(y="row", x="col").to_zarr("t.zarr")
    kf.reads("t.zarr", BANDS)
    exported = kf.export()
    assert (exported.row.tolist(), exported.col.tolist()) == (np.repeat(range(6), 10).tolist(), [*range(10)] * 6)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize("way", ["C", "F", "npz", "parts", "zarr"])
def test_a_cube_with_no_names(axis, way, kf, monkeypatch):
    monkeypatch.setattr("kflock.sources.arrays.cubes._SLAB_BYTES", 200)
    values = np.moveaxis(scene(ROWS, np.nan).v.values, 2, axis)
    name = {"npz": "t.npz", "parts": "t?.npy", "zarr": "t.zarr"}.get(way, "t.npy")
    np.save("t.npy", np.asarray(values, order="F" if way == "F" else "C"))
    np.savez("t.npz", values)
    np.save("t1.npy", values[:3])
    np.save("t2.npy", values[3:])
    zarr.create_array("t.zarr", data=values)
    kf.refuses(name, f"input.feature_dims: [{axis % 3}]")
    assert kf.reads(name, f"feature_dims={axis}", groups=without_first(10))["labels"].shape == (6, 10)


def over_time(times, order=slice(None), **encoding):
    cube = scene().rename(band="time").isel(time=order).assign_coords(time=times)
    cube.time.encoding = encoding
    return cube


@pytest.mark.parametrize(
    ("fitted", "new", "order"),
    [
        (("2023-01-01", "MS"), ("2024-01-01", "MS"), [0, 1, 2, 3]),
        (("2023-01-31", "ME"), ("2024-01-31", "ME"), [0, 1, 2, 3]),
        (("2023-01-01", "QS"), ("2023-07-01", "QS"), [2, 3, 0, 1]),
        (("2023-02-18", "8D"), ("2024-02-18", "8D"), [0, 1, 2, 3]),
        (("2023-01-01", "6h"), ("2023-05-09", "6h"), [0, 1, 2, 3]),
        (("2023-01-01", "MS"), ("2023-07-01", "MS"), None),
        (("2023-03-01", "MS"), ("2023-08-01", "MS"), None),
    ],
)
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_a_model_of_one_year_labels_another(fitted, new, order, calendar, kf):
    for name, (start, step), bands in (("t.nc", fitted, slice(None)), ("new.nc", new, order or slice(None))):
        times = xr.date_range(start, periods=4, freq=step, calendar=calendar)
        over_time(times, bands, units="hours since 1900-01-01").to_netcdf(name, engine="h5netcdf")
    result = kf.reads("t.nc", "feature_dims=time")
    assert result["feature"][0].startswith(fitted[0])
    if order:
        np.testing.assert_array_equal(kf.predict("new.nc"), result["labels"])
    else:
        assert f"no column '{fitted[0]}'" in kf.predict("new.nc", status=2)


def test_months_since_a_date(kf):
    for name, first in (("t.nc", 0.5), ("new.nc", 12.5)):
        months = xr.Variable("time", first + np.arange(4), {"units": "months since 1960-01-01"})
        over_time(months).to_netcdf(name, engine="h5netcdf")
    labels = kf.reads("t.nc", "feature_dims=time")["labels"]
    np.testing.assert_array_equal(kf.predict("new.nc"), labels)


def test_a_dimension_named_like_one_of_the_results(kf):
    scene().rename(x="cluster").to_zarr("t.zarr")
    kf.reads("t.zarr", BANDS)
    assert xr.open_zarr("out.zarr").labels.dims == ("y", "cluster_")


def test_times_that_name_rows_are_decoded(kf):
    days = pd.date_range("2027-01-01", periods=60)
    xr.Dataset({"v": (("time", "band"), ROWS)}, {"time": days}).to_zarr("t.zarr")
    assert kf.reads("t.zarr")["ids"].tolist() == days.strftime("%F").tolist()
    kf.reads("t.zarr", BANDS)
    assert kf.export().time.tolist() == days.strftime("%F").tolist()
    assert "ids" not in stored("out.zarr")


@pytest.mark.parametrize("missing", ["mean", "drop"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_a_feature_that_new_rows_wholly_lack_is_bad_input(missing, suffix, kf):
    def save(frame):
        if suffix == "npy":
            np.save("t.npy", frame.to_numpy())
        else:
            getattr(frame, f"to_{suffix}")(f"t.{suffix}", index=False)
        return f"t.{suffix}"

    kf.reads(save(FRAME), f"missing={missing}")
    lacking = FRAME.iloc[np.arange(100) % 60].reset_index(drop=True).assign(c=np.nan)
    assert f"no value for {'x2' if suffix == 'npy' else 'c'} " in kf.predict(save(lacking), status=2)
    kf.refuses(save(lacking), "no value for", f"missing={missing}", "model.init=out.zarr")
    with pytest.raises(ValueError, match="no value for"):
        kflock.load("out.zarr").predict(lacking.to_numpy())
    assert len(kf.predict(save(lacking[:99]))) == 99
    lacking.loc[99, "c"] = 1
    assert len(kf.predict(save(lacking))) == 100


def test_a_value_with_no_logarithm_is_named(kf):
    (FRAME + 1).to_csv("t.csv", index=False)
    kf.reads("t.csv", "scale=log")
    many = FRAME.iloc[np.arange(20_000) % 60].reset_index(drop=True) + 1
    many.loc[17_000, "c"] = -3
    many.to_csv("t.csv", index=False)
    assert "-3 at row 17000, column 2 ('c')" in kf.predict("t.csv", status=2)
    kf.refuses("t.csv", "-3 at row 17000, column 2 ('c')", "scale=log")


@pytest.mark.parametrize("scale", ["none", "standard"])
@pytest.mark.parametrize("lowest", [-0.5, -1])
def test_log_is_advised_only_where_it_works(scale, lowest, kf):
    rows = np.random.default_rng(0).random((30_000, 2))
    rows[5], rows[29_000, 1] = 1e6, lowest
    np.save("t.npy", rows)
    (note,) = [note for note in kf.fit("t.npy", f"scale={scale}")["advice"] if "Outliers" in note]
    assert ("to log" in note) == (lowest > -1)
    kf.run("fit", "t.npy", "-k", 3, "-o", "log.zarr", settings=["scale=log"], status=0 if "to log" in note else 2)


def test_new_documents_that_are_all_empty_are_bad_input(kf):
    pd.DataFrame({"n": range(60), "text": ["red apple", "green pear", "ripe plum"] * 20}).to_csv("t.csv", index=False)
    kf.fit("t.csv", "text_column=text")
    pd.DataFrame({"n": range(100), "text": ""}).to_csv("t.csv", index=False)
    assert "any of the model's terms" in kf.predict("t.csv", status=2)
    with pytest.raises(ValueError, match="any of the model's terms"):
        kflock.load("out.zarr").predict([""] * 100)
