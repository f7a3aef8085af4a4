"""Fits on a GPU through each interface, and the refusals where there is none."""

import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from reference import assert_nearest, assert_same_result, blobs, costs, lloyd_step, normalised, stored

from kflock import KMeans, load
from kflock.engine import blocks
from kflock.errors import InputError, RunError
from kflock.metrics import METRICS

gpu = pytest.mark.gpu
ROWS = blobs(6000, 33, 12, spread=1.0).astype("f4")


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_GPU_BLOCK_ROWS", 1300)


def fit(rows, k=12, weights=None, **options):
    return KMeans(k, device="cuda", random_state=0, **options).fit(rows, sample_weight=weights)


def assert_same_fit(one, other):
    np.testing.assert_array_equal(one.cluster_centers_, other.cluster_centers_)
    np.testing.assert_array_equal(one.labels_, other.labels_)
    assert one.inertia_ == other.inertia_


@pytest.mark.parametrize("hide", ["sys.modules['torch'] = None", "os.environ['CUDA_VISIBLE_DEVICES'] = ''"])
def test_cuda_is_refused_without_the_extra_or_a_gpu(hide, tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    code = f"import os, sys; {hide}; from kflock_flows.cli import main; main()"
    command = [sys.executable, "-c", code, "fit", "rows.npy", "-k", "3", "-o", "out.zarr"]
    command += ["--set", "compute.device=cuda"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 2
    assert "device is cuda, but" in run.stderr and "Traceback" not in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npy"]


def test_the_estimator_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(InputError, match=r"pip install 'kflock\[gpu\]'"):
        fit(ROWS)


@gpu
@pytest.mark.filterwarnings("ignore:Stopped at max_iter")
@pytest.mark.parametrize("metric", METRICS)
def test_lloyd_is_the_textbook_algorithm(metric, small_blocks, rng):
    weights, centers = rng.uniform(0, 2, len(ROWS)), normalised(ROWS[:12], metric)
    model = fit(ROWS, weights=weights, init=centers, max_iter=4, tol=0, metric=metric)
    for _ in range(4):
        centers = lloyd_step(ROWS, centers, metric, weights)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    table = costs(ROWS, model.cluster_centers_, metric)
    assert_nearest(model.labels_, table)
    assert model.inertia_ == pytest.approx(table.min(1) @ weights, rel=1e-12)


@gpu
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"init": "k-means++", "n_init": 2},
        {"init": "random", "algorithm": "minibatch"},
        {"sample": 2000, "medoids": True},
        {"k": 2},  # refined on a summary
        {"k": 80, "max_iter": 40},
    ],
    ids=str,
)
def test_every_method_repeats_its_bits_and_does_as_well_as_on_the_cpu(options, small_blocks):
    model = fit(ROWS, **options)
    assert_same_fit(model, fit(ROWS, n_jobs=1, **options))
    on_cpu = KMeans(**model.get_params() | {"device": "cpu"}).fit(ROWS)
    assert model.inertia_ < on_cpu.inertia_ * 1.02
    np.testing.assert_array_equal(model.predict(ROWS), model.labels_)
    distances = model.transform(ROWS[:300])
    model.set_params(device="cpu")
    np.testing.assert_array_equal(model.predict(ROWS), model.labels_)
    np.testing.assert_array_equal(model.transform(ROWS[:300]), distances)


@gpu
def test_districts_and_summaries(monkeypatch, torch):
    from kflock.algorithms import districts

    monkeypatch.setattr(districts, "_DISTRICT_CENTERS", 8)
    monkeypatch.setattr(districts, "_DEAR_PASS", 0)
    rows = blobs(20_000, 33, 100).astype("f4")
    model = fit(torch.from_numpy(rows).cuda(), 100)
    assert_nearest(model.labels_, costs(rows, model.cluster_centers_))
    assert model.inertia_ < KMeans(100, random_state=0).fit(rows).inertia_ * 1.05


@gpu
def test_the_result_does_not_depend_on_where_the_rows_lie(small_blocks, torch, request):
    model, tensor = fit(ROWS), torch.from_numpy(ROWS).cuda()
    assert_same_fit(model, fit(tensor.clone().requires_grad_()))
    assert_same_fit(model, fit(tensor.T.contiguous().T))
    assert_same_fit(model, fit(da.from_array(ROWS, chunks=700)))
    request.getfixturevalue("full_card")
    assert_same_fit(model, fit(ROWS))
    assert_same_fit(model, fit(tensor))


@gpu
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64", "uint8", "uint16", "bool"])
def test_tensors_of_any_type(dtype, torch):
    tensor = torch.from_numpy(np.abs(ROWS).round()).to(getattr(torch, dtype))
    model = fit(tensor.cuda(), weights=torch.ones(len(ROWS)).cuda(), max_iter=50)
    assert_nearest(model.labels_, costs(tensor.double().numpy(), model.cluster_centers_))


@gpu
def test_a_cupy_array_and_centres_on_the_gpu():
    rows = pytest.importorskip("cupy").asarray(ROWS)
    assert_same_fit(fit(rows, init=rows[:12]), fit(ROWS, init=ROWS[:12]))


@gpu
def test_an_array_on_the_gpu_is_neither_copied_nor_changed_nor_kept(torch):
    tensor = torch.randn(1 << 20, 200, device="cuda")
    before, total = torch.cuda.memory_allocated(), tensor.sum().item()
    torch.cuda.reset_peak_memory_stats()
    model = fit(tensor, init="random", refine=False, tol=0.1)
    assert torch.cuda.max_memory_allocated() - before < 0.9 * tensor.nbytes
    assert torch.cuda.memory_allocated() - before < 0.01 * tensor.nbytes
    assert tensor.sum().item() == total
    assert len(pickle.dumps(model)) < 0.01 * tensor.nbytes


@gpu
def test_rows_stream_within_a_memory_limit(torch, rng):
    rows = rng.random((1 << 20, 200), dtype="f4")
    model, total = fit(rows, tol=0.01), torch.cuda.mem_get_info()[1]
    try:
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(rows.nbytes / 2 / total)
        assert_same_fit(model, fit(rows, tol=0.01))
        torch.cuda.empty_cache()
        torch.cuda.set_per_process_memory_fraction(1e6 / total)
        with pytest.raises(RunError, match="GPU ran out of memory"):
            fit(rows)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@gpu
def test_empty_clusters_repeated_rows_and_rows_left_out(small_blocks):
    far = np.concatenate([ROWS[:11], np.full((1, 33), 1e12)])
    assert np.bincount(fit(ROWS, init=far).labels_).all()
    with pytest.warns(Warning, match="only 3 distinct rows"):
        assert fit(np.tile(ROWS[:3], (100, 1)), 5).inertia_ == 0
    rows = ROWS.copy()
    rows[:1500] = 0  # more than a whole block
    with pytest.warns(UserWarning, match="1,500 rows are left out"):
        labels = fit(rows, metric="cosine").labels_
    np.testing.assert_array_equal(labels < 0, np.arange(len(rows)) < 1500)


@gpu
def test_partial_fit():
    models = [KMeans(12, init=ROWS[:12], device=device) for device in ("cpu", "cuda")]
    for model in models:
        for batch in np.split(ROWS, 3):
            pickle.loads(pickle.dumps(model.partial_fit(batch)))
    np.testing.assert_allclose(models[1].cluster_centers_, models[0].cluster_centers_, atol=1e-12)


@gpu
def test_bad_input_is_named(torch):
    tensor = torch.from_numpy(ROWS).cuda()
    with pytest.raises(InputError, match='Set device="cuda"'):
        KMeans(3).fit(tensor)
    with pytest.raises(InputError, match="Expected a 2D array"):
        fit(tensor[0])
    with pytest.raises(InputError, match="complex64"):
        fit(tensor.to(torch.complex64))
    with pytest.raises(InputError, match="Sparse rows"):
        fit(scipy.sparse.csr_matrix(ROWS))
    for bad, name in ((np.nan, "NaN"), (-np.inf, "infinity")):
        with pytest.raises(InputError, match=f"{name}.* row 4000, column 2"):
            tensor[4000, 2] = bad
            fit(tensor)


@gpu
def test_jobs_on_threads_and_on_processes(cli, torch):
    rows = ROWS.copy()
    rows[17, 3] = np.nan
    np.save("rows.npy", rows)
    job = (
        "fit",
        "rows.npy",
        "-k",
        12,
        "--set=compute.device=cuda",
        "--set=input.missing=drop",
        "--set=input.scale=standard",
    )
    cli(*job, "-o", "threads.zarr")
    cli(*job, "-o", "processes.zarr", "--set=compute.scheduler=processes")
    result = stored("threads.zarr")
    assert_same_result(result, stored("processes.zarr"))
    model = load("threads.zarr")
    np.testing.assert_array_equal(model.predict(rows), result["labels"])
    np.testing.assert_array_equal(model.set_params(device="cuda").predict(torch.tensor(rows).cuda()), result["labels"])
    cli("predict", "threads.zarr", "rows.npy", "-o", "again.zarr", "--set=compute.device=cuda")
    np.testing.assert_array_equal(stored("again.zarr")["labels"], result["labels"])
    cli("fit", "rows.npy", "-k", "2,5", "--set=compute.device=cuda", "--set=input.missing=drop", "-o", "sweep.zarr")


@gpu
def test_an_interrupted_job_resumes_to_the_same_bits(cli, monkeypatch):
    from kflock.algorithms.lloyd import Lloyd
    from kflock.results import checkpoints

    np.save("rows.npy", ROWS)
    job = ("fit", "rows.npy", "-k", 30, "--set=compute.device=cuda", "--set=model.refine=false")
    cli(*job, "-o", "whole.zarr")
    assign = Lloyd._assign

    def failing(run):
        if run.fit.updates == 2:
            raise RunError("stopped")
        return assign(run)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "_SHORTEST_WAIT", 0)
        patch.setattr(checkpoints, "_WORK_PER_WRITE", 0)
        patch.setattr(Lloyd, "_assign", failing)
        cli(*job, "-o", "broken.zarr", status=1)
    assert "Resuming" in cli(*job, "-o", "broken.zarr").err
    assert_same_result(stored("whole.zarr"), stored("broken.zarr"))


@gpu
def test_each_dask_worker_takes_its_own_card(small_blocks):
    import distributed

    from kflock.engine.cluster import share_out_gpus

    def pretend_two_cards():
        import torch

        torch.cuda.device_count = lambda: 2

    def own_card():
        from kflock.kernels.gpu import card

        return card._own_index

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        model = fit(da.from_array(ROWS, chunks=1000), init=ROWS[:12])
        assert_same_fit(model, fit(ROWS, init=ROWS[:12]))
        client.run(pretend_two_cards)
        share_out_gpus(client)
        assert sorted(client.run(own_card).values()) == [0, 1]
