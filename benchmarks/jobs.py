"""Whole jobs, from files to stored results, each in a process of its own."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import zarr

from benchmarks import peers as peer
from benchmarks.scale import command
from benchmarks.timing import chosen, excess, heads, inertia, line, once, peers, program, ratio
from benchmarks.workloads import WORKLOADS, mixture

_FIT = "from sklearn.cluster import KMeans;m=KMeans({k},random_state=0).fit(x);"
_FIT += "n.savez('peer',c=m.cluster_centers_,l=m.labels_)"
_TF_IDF = (
    "from sklearn.feature_extraction.text import TfidfVectorizer as T;x=T().fit_transform(p.read_csv('in.csv').text)"
)


def as_table(rows):
    return pa.table({f"f{place}": column for place, column in enumerate(rows.T)})


def write_csv(path, share):
    pyarrow.csv.write_csv(as_table(rows := mixture(int(2_850_000 * share), 32, 40, seed=5)), f"{path}/in.csv")
    return "in.csv", rows


def write_parquet(path, share):
    Path(path, "in").mkdir()
    rows = mixture(int(7_800_000 * share), 64, 40, seed=6)
    for number, part in enumerate(np.array_split(rows, 16)):
        pyarrow.parquet.write_table(as_table(part), f"{path}/in/{number}.parquet", use_dictionary=False)
    return "in", rows


def write_documents(path, share):
    rng, count = np.random.default_rng(7), int(200_000 * share)
    ranks, topics = (50_000 ** rng.random((count, 80))).astype(int), rng.integers(30, size=(count, 1))
    words = np.where(rng.random(ranks.shape) < 0.4, (ranks + 1009 * topics) % 50_000, ranks)
    pyarrow.csv.write_csv(
        pa.table({"text": [" ".join(f"w{word}" for word in row) for row in words.tolist()]}), f"{path}/in.csv"
    )
    return "in.csv", None


FILES = {
    "CSV, 1 GB": (write_csv, "x=p.read_csv('in.csv').to_numpy()", {}),
    "Parquet, 2 GB": (write_parquet, "x=p.read_parquet('in').to_numpy()", {}),
    "documents, 200,000": (write_documents, _TF_IDF, {"input_text_column": "text"}),
}


def files():
    heads("work, k=20 under 1GB", "peer s", "kflock s", "ratio", "kflock's inertia", "peak MB", "a tenth, s")
    for name in chosen(FILES):
        write, read, settings = FILES[name]
        times = []
        for share in (0.1, 1):
            with tempfile.TemporaryDirectory() as path:
                source, rows = write(path, share)
                times.append(
                    command(
                        "fit", f"{path}/{source}", "-k", 20, "-o", f"{path}/out.zarr", compute_memory="1GB", **settings
                    )
                )
                compared = "", times[-1][0], "", ""
                for script in peers(
                    {0: f"import numpy as n,pandas as p;{read};{_FIT.format(k=20)}"} if share == 1 else {}
                ).values():
                    other, _ = program(sys.executable, "-c", script, cwd=path)
                    own = zarr.open_group(f"{path}/out.zarr").attrs["inertia"]
                    gap = "" if rows is None else excess(own, inertia(rows, np.load(f"{path}/peer.npz")["c"]))
                    compared = other, times[-1][0], ratio(other, times[-1][0]), gap
        line(name, *compared, round(times[1][1] / 1e6), times[0][0])


def sweep():
    heads("work", "scikit-learn loop s", "kflock s", "ratio", "kflock's inertia, best to worst")
    rows, ks = WORKLOADS["mid"]()[0], range(2, 22)
    with tempfile.TemporaryDirectory() as path:
        np.save(f"{path}/in", rows)
        own, _ = command("fit", f"{path}/in.npy", "-k", "2..21", "-o", f"{path}/out.zarr")
        runs = zarr.open_group(f"{path}/out.zarr").attrs["runs"]
    for _ in peers({0: 0}):
        other, found = once(lambda: [peer.scikit_learn(rows, k, random_state=0) for k in ks])
        gaps = [run["inertia"] / inertia(rows, centers) for run, centers in zip(runs, found, strict=True)]
        line("mid, k=2..21", other, own, ratio(other, own), f"{excess(min(gaps), 1)} to {excess(max(gaps), 1)}")
        return
    line("mid, k=2..21", "", own, "", "")
