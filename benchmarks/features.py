"""Each feature beside the script that a user would otherwise run, and one job through each interface."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse
import xarray
import zarr

from benchmarks.jobs import as_table, write_documents
from benchmarks.timing import KFLOCK, chosen, heads, line, peers, program, ratio
from benchmarks.workloads import documents, mixture

SIZES = {"5,000 x 24, k=12": (5000, 12), "700,000 x 24, k=30": (700_000, 30)}
NPY = "x=n.load('in.npy')"
UNIT = "from sklearn.preprocessing import normalize;x=normalize(x)"
LABELLED = (
    "import pandas as p;t=p.DataFrame({'id':range(len(x:=n.load('l.npy'))),'label':x,'distance':n.load('d.npy')})"
)


def fitted(read, model="KMeans(k,random_state=0)", after=""):
    keep = "n.save('l',m.labels_);pickle.dump(m,open('m','wb'))"
    return f"import pickle;from sklearn.cluster import *;{read};m={model}.fit(x);{keep};{after}"


def fit(source, *settings):
    return " ".join([f"fit {source} -k K -o out.zarr --overwrite", *[f"--set {each}" for each in settings]])


# kflock's command, and the alternative. Those after the plain .npy use its results.
FEATURES = {
    "CSV": (fit("rows.csv"), fitted("import pandas as p;x=p.read_csv('rows.csv')")),
    "Parquet": (fit("in.parquet"), fitted("import pandas as p;x=p.read_parquet('in.parquet')")),
    "Zarr": (fit("in.zarr"), fitted("import zarr;x=zarr.open('in.zarr')[:]")),
    "NetCDF cube": (
        fit("in.nc", "input.feature_dims=[band]"),
        fitted("import xarray;x=xarray.open_dataarray('in.nc').values.reshape(24,-1).T"),
    ),
    "sparse .npz, a tenth of the rows": (fit("in.npz"), fitted("import scipy.sparse as s;x=s.load_npz('in.npz')")),
    "documents, a tenth of the rows": (
        fit("in.csv", "input.text_column=text"),
        fitted(
            "import pandas as p;from sklearn.feature_extraction.text import TfidfVectorizer as T;"
            "x=T().fit_transform(p.read_csv('in.csv').text)"
        ),
    ),
    "cosine": (fit("in.npy", "model.metric=cosine"), fitted(f"{NPY};{UNIT}")),
    "pearson": (fit("in.npy", "model.metric=pearson"), fitted(f"{NPY};x-=x.mean(1)[:,None];{UNIT}")),
    "scale: standard": (fit("in.npy", "input.scale=standard"), fitted(f"{NPY};x=(x-x.mean(0))/x.std(0)")),
    "minibatch": (fit("in.npy", "model.algorithm=minibatch"), fitted(NPY, "MiniBatchKMeans(k,random_state=0)")),
    "k-means++, unrefined": (fit("in.npy", "model.init=k-means++", "model.refine=false"), fitted(NPY)),
    "random, unrefined": (
        fit("in.npy", "model.init=random", "model.refine=false"),
        fitted(NPY, "KMeans(k,init='random',n_init=1,random_state=0)"),
    ),
    "medoids": (fit("in.npy", "model.medoids=true"), fitted(NPY, after="m.predict(x[m.transform(x).argmin(0)])")),
    "sweep of k=2..7": (
        fit("in.npy").replace("K", "2..7"),
        f"from sklearn.cluster import KMeans;from sklearn.metrics import silhouette_score as s;{NPY};"
        "[s(x,KMeans(j,random_state=0).fit_predict(x),sample_size=3000) for j in range(2,8)]",
    ),
    ".npy": (fit("in.npy"), fitted(NPY)),
    "predict": (
        "predict out.zarr in.npy -o new.zarr",
        f"import pickle;{NPY};m=pickle.load(open('m','rb'));n.save('l',m.predict(x));n.save('d',m.transform(x).min(1))",
    ),
    "export to CSV": ("export out.zarr out.csv", f"{LABELLED};t.to_csv('o.csv',index=False)"),
    "export to Parquet": ("export out.zarr out.parquet", f"{LABELLED};t.to_parquet('o.parquet')"),
    "report": (
        "report out.zarr -o out.html",
        f"import matplotlib.pyplot as p;from sklearn.decomposition import PCA;{NPY};l=n.load('l.npy');"
        "p.scatter(*PCA(2).fit_transform(x[:3000]).T,c=l[:3000]);p.savefig('o.png');"
        "p.clf();p.imshow([x[l==j].mean(0) for j in range(k)]);p.savefig('o.svg')",
    ),
}


def write_inputs(path, count):
    np.save(f"{path}/in", rows := mixture(count, 24, 50, seed=8))
    pyarrow.csv.write_csv(as_table(rows), f"{path}/rows.csv")
    pyarrow.parquet.write_table(as_table(rows), f"{path}/in.parquet")
    zarr.create_array(f"{path}/in.zarr", data=rows, chunks=(50_000, 24))
    xarray.DataArray(rows.T.reshape(24, -1, 100), dims=["band", "y", "x"], name="image").to_netcdf(f"{path}/in.nc")
    scipy.sparse.save_npz(f"{path}/in", documents(count // 10, 20_000, 50, 40, seed=8))
    write_documents(path, count / 10 / 200_000)


def features():
    heads("seconds, whole process", *[head for size in SIZES for head in (size, "alternative", "ratio")])
    table = {name: [] for name in chosen(FEATURES)}
    for count, k in SIZES.values():
        with tempfile.TemporaryDirectory() as path:
            write_inputs(path, count)
            for name, cells in table.items():
                command, script = FEATURES[name]
                own, _ = program(*KFLOCK, *command.replace("K", str(k)).split(), cwd=path)
                compared = "", ""
                for code in peers({0: f"import numpy as n;k={k};{script}"}).values():
                    other, _ = program(sys.executable, "-c", code, cwd=path)
                    compared = other, ratio(other, own)
                cells += own, *compared
    for name, cells in table.items():
        line(name, *cells)


def interfaces():
    """Start-up is what the small job takes; the rest of the large one is compared with the estimator's."""
    heads("seconds", "5,000 x 24, k=12", "16M x 24, k=300", "added", "added, start-up aside")
    columns = []
    for count, k in ((5000, 12), (16_000_000, 300)):
        with tempfile.TemporaryDirectory() as path:
            np.save(f"{path}/in.npy", mixture(count, 24, 150, seed=8))
            Path(path, "job.yaml").write_text(
                f"{{input: {{path: in.npy}}, model: {{k: {k}}}, output: {{path: out.zarr, overwrite: true}}}}"
            )
            script = f"import numpy,kflock;m=kflock.KMeans({k},random_state=0).fit(numpy.load('in.npy','r'))"
            run, job = partial(program, cwd=path), (*KFLOCK, "fit", "--config=job.yaml")
            works = {
                "a script with the estimator": partial(
                    run, sys.executable, "-c", f"{script};numpy.save('l',m.labels_)"
                ),
                "kflock fit": partial(run, *job),
                "kflock run": partial(run, *KFLOCK, "run", "job.yaml"),
                "kflock fit, two workers": partial(run, *job, "--set=compute.scheduler=processes"),
            }
            columns.append([work()[0] for work in works.values()])
    (least, *_), (most, *_) = columns
    for name, small, large in zip(works, *columns, strict=True):
        line(name, small, large, f"{large / most - 1:+.0%}", f"{(large - small) / (most - least) - 1:+.0%}")
