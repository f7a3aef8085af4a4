"""Results that each format's first version stored still open, and still give their inputs the same labels.

The archive has a folder for each, with the result and its input. The table has what is now left out or doubted: a
column named Class, vectors as text, and -9999.
"""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from reference import stored

ARCHIVE = Path(__file__).with_name("stored-results.zip")
CASES = [folder.name for folder in zipfile.Path(ARCHIVE).iterdir()]


@pytest.mark.parametrize("case", CASES)
def test_it_predicts_the_same_labels(case, kf):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(members=[name for name in archive.namelist() if name.startswith(f"{case}/")])
    result = stored(f"{case}/result.zarr")
    assert result["format_version"] == int(case.split("-")[1])
    kf.predict(f"{case}/{result['config']['input']['path']}", model=f"{case}/result.zarr")
    again = stored("new.zarr")
    for name in ("labels", "distances", "ids"):
        np.testing.assert_array_equal(again.get(name), result.get(name))
    np.testing.assert_array_equal(kf.export(result=f"{case}/result.zarr").label, result["labels"].ravel())
    kf.run("report", f"{case}/result.zarr", "-o", "report.html")
