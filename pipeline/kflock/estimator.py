"""The scikit-learn estimator."""

import functools
import numbers
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, override

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from kflock.algorithms.labelling import LEFT_OUT, label_rows, labelling_needs
from kflock.algorithms.minibatch import RunningMeans
from kflock.arrays import Floats, Labels, Matrix, is_sparse, unmasked
from kflock.config import ComputeSettings, ModelSettings, validate
from kflock.config.settings import PREVIOUS, SEEDINGS
from kflock.engine import Block, Dataset, Input, Needs, Pass
from kflock.engine.blocks import make_block
from kflock.errors import InputError
from kflock.kernels import Centers, Workload, rows_factory
from kflock.metrics import METRICS, Metric
from kflock.progress import Concern, LineReporter, Reporter
from kflock.resources import usable_cores
from kflock.results.model import Clusters, Model
from kflock.sources.arrays.matrices import with_codes_replaced
from kflock.sources.frames import as_column, as_frame, documents_of, rows_of
from kflock.sources.preprocessing.empty_features import refuse_empty_features
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.reading import Reading
from kflock.stages.compute import open_dataset
from kflock.stages.fit import fit_clusters, fit_needs, require_rows

# The settings whose parameters have scikit-learn's names, and those that are named alike.
_NAMES = {"k": "n_clusters", "seed": "random_state", "workers": "n_jobs"}
_SHARED = ("metric", "algorithm", "n_init", "refine", "max_iter", "tol", "batch_size", "sample", "medoids")


class _Warner(Reporter):
    """Raises a run's warnings as Python warnings."""

    @override
    def warn(self, message: str, concern: Concern) -> None:
        warnings.warn(message, ConvergenceWarning if concern is Concern.CONVERGENCE else UserWarning, stacklevel=4)


class _Verbose(_Warner, LineReporter):
    """Warns as Python does, and prints the rest."""


def _is_lazy(values: Any) -> bool:
    return getattr(values, "dask", None) is not None or type(values).__module__.startswith("zarr.")


def _active_client() -> Any:
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None


def _labels(centers: Centers, block: Block) -> Labels:
    return block.with_left_out(block.rows.nearest(centers).labels, LEFT_OUT)


def _distances(centers: Centers, block: Block) -> Floats:
    costs = block.rows.all_costs(centers)
    metric = block.rows.metric
    return block.with_left_out(costs * metric.cost_factor if metric.normalised else np.sqrt(costs, out=costs), 1)


def _on_chunk(
    function: Callable[[Block], Any], without_rows: Input, metric: Metric, k: int, start: int, values: Matrix
) -> Any:
    """Applies a function to one chunk of a lazy input, as a block."""
    wrap = rows_factory(metric, Workload(values.shape[0], k, searches=1))
    return function(make_block(without_rows, 0, start, values, None, wrap))


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """k-means with exact labels, for NumPy, SciPy sparse, Zarr and Dask arrays, and frames of any kind.

    The parameters are the `model` and `compute` settings of docs/reference.md, where `n_clusters` is `k`,
    `random_state` is `seed` and `n_jobs` is `workers`. `init` also takes an array of centres.

    Fitting sets `cluster_centers_`, `labels_`, `inertia_`, `n_iter_`, `n_passes_` and, with `medoids`,
    `medoid_indices_`. Per-row results are Dask arrays where the input was lazy.
    """

    _preparation = Preparation()
    _column_names: list[str] | None = None  # of the fitted frame, also where they are numbers or dates
    _stored: Model | None = None  # the model that `load` read
    _has_local_labels = False  # whether `labels_` only names a local result

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means||",
        n_init: int | str = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        metric: str = "euclidean",
        algorithm: str = "lloyd",
        refine: bool = True,
        batch_size: int | None = None,
        sample: int | None = None,
        medoids: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        memory: int | str | None = None,
        device: str = "cpu",
        verbose: bool = False,
        copy_x: bool = True,  # scikit-learn's promise not to change the input, which holds either way
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.algorithm = algorithm
        self.refine = refine
        self.batch_size = batch_size
        self.sample = sample
        self.medoids = medoids
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.memory = memory
        self.device = device
        self.verbose = verbose
        self.copy_x = copy_x

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # The graph of lazy labels may hold the rows themselves, or a store's credentials.
        if _is_lazy(state.get("labels_")) and not self._has_local_labels:
            state["labels_"] = state["labels_"].compute()
        return state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Clusters the rows of X, and returns the estimator."""
        model = self._model_settings()
        source = self._input(X, sample_weight, reset=True)
        given = self._given_centers()
        require_rows(source, model)
        self._preparation = Preparation()
        self._stored = None
        labels = np.empty(0 if source.lazy else source.shape[0], np.int32)

        def keep(block: Block, found: Labels, costs: Floats) -> None:
            labels[block.start : block.start + len(found)] = found

        reporter = _Verbose() if self.verbose else _Warner()
        sink = None if source.lazy else keep
        with self._open(source, METRICS[model.metric], model.k, fit_needs(source, model)) as data:
            clusters, _ = data.run(fit_clusters(data, model, self._preparation, given, reporter, sink=sink))
        self._adopt(clusters, data.metric)
        self.labels_ = self._per_row(source, _labels, np.int32) if source.lazy else labels
        return self

    def _adopt(self, clusters: Clusters, metric: Metric) -> None:
        """Sets the fitted attributes."""
        self.cluster_centers_ = clusters.centers
        self.inertia_ = clusters.inertia
        self._weights = clusters.weights
        self.n_iter_ = clusters.n_iter
        self.n_passes_ = clusters.passes
        self._metric = metric
        self._means: RunningMeans | None = None
        self._has_local_labels = False
        self.__dict__.pop("medoid_indices_", None)
        if clusters.medoid_rows is not None:
            self.medoid_indices_ = clusters.medoid_rows

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Takes one mini-batch step on these rows. The first call fits them, and later ones keep its numbering."""
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X, sample_weight=sample_weight)
        source = self._input(X, sample_weight, reset=False)
        centers = self._centers()
        means = self._means or RunningMeans(centers.values, self._weights, self._metric)
        self._means = means
        with self._open_to_label(source) as data:
            data.run(means.step())
        self.cluster_centers_ = self._preparation.restore_centers(means.centers, self._metric)
        self.n_iter_ += 1
        self._has_local_labels = False
        self.labels_ = self._per_row(source, _labels, np.int32)
        self.inertia_ = self._inertia(source)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Clusters the rows of X, and returns their labels."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """Returns each row's nearest centre, or -1 for a row that is left out."""
        check_is_fitted(self)
        return self._per_row(self._input(X, None, reset=False), _labels, np.int32)

    def transform(self, X: Any) -> Any:
        """Returns each row's distance to every centre: Euclidean, or 1 - similarity."""
        check_is_fitted(self)
        return self._per_row(self._input(X, None, reset=False), _distances, np.float64, (self._n_features_out,))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns minus the inertia of these rows."""
        check_is_fitted(self)
        return -self._inertia(self._input(X, sample_weight, reset=False))

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _model_settings(self) -> ModelSettings:
        values = {name: getattr(self, name) for name in _SHARED} | {"k": self.n_clusters, "seed": self.random_state}
        if not isinstance(self.random_state, numbers.Integral):
            values["seed"] = check_random_state(self.random_state).randint(2**31)
        if callable(self.init):
            raise InputError("init takes the name of a seeding or an array: call the function and pass its centres.")
        values["init"] = self.init if isinstance(self.init, str) else "given"
        if self.n_init == "auto":
            values["n_init"] = 1
        if self.algorithm in ("elkan", "full", "auto"):  # the same steps, and kflock chooses its own bounds
            values["algorithm"] = "lloyd"
        model = validate(ModelSettings, values, _NAMES)
        if isinstance(self.init, str) and model.init not in SEEDINGS:
            hint = ""
            if model.init == PREVIOUS or "." in model.init:
                hint = "; for a stored result, pass load(path).cluster_centers_"
            raise InputError(f"init must be {', '.join(SEEDINGS)} or an array of centres; it is {self.init!r}{hint}.")
        return model

    def _given_centers(self) -> Floats | None:
        """The centres in `init`. A frame of them that has the fitted frame's columns is put in their order."""
        if isinstance(self.init, str):
            return None
        centers = self.init
        if (frame := as_frame(centers)) and set(frame.names) == set(self._column_names or ()):
            centers = rows_of(frame.with_features(self._column_names or []), Reading())
        given: Floats = check_array(centers, dtype=np.float64, order="C", input_name="init")
        return given

    def _centers(self) -> Centers:
        return Centers(self._preparation.prepare_centers(np.asarray(self.cluster_centers_, np.float64), self._metric))

    def _input(self, X: Any, sample_weight: Any, reset: bool) -> Input:
        """Turns X into checked rows. With `reset` it records their features, and otherwise matches the fitted ones."""
        fitted = self._stored.schema if self._stored and not reset else None
        reading = fitted.reading if fitted else Reading()
        if type(X).__module__.startswith("xarray."):
            if not hasattr(X, "data"):
                raise InputError(
                    "An xarray Dataset is no table of rows. Pass one of its arrays, or use to_dataframe()."
                )
            X = X.data
        frame = None
        if fitted and fitted.idf is not None and not is_sparse(X):
            X = documents_of(X, fitted)
        elif frame := as_frame(X) or as_column(X):
            if fitted:
                frame = frame.as_fitted(fitted)
            elif self._column_names and not reset:
                frame = frame.with_features(self._column_names)
            X = frame.data if frame.is_lazy else rows_of(frame, reading)
        values = with_codes_replaced(self._checked_rows(X, reading), reading.missing_values)

        if reset:
            self.n_features_in_ = values.shape[1]
            self._column_names = frame.names if frame else None
            self.__dict__.pop("feature_names_in_", None)
            if frame and frame.is_named:
                self.feature_names_in_ = np.array(frame.labels, object)
        elif values.shape[1] != self.n_features_in_:
            raise InputError(  # in scikit-learn's words
                f"X has {values.shape[1]} features, but KMeans is expecting {self.n_features_in_} features as input."
            )
        has_a_name_each = frame is not None and frame.is_named and len(frame.labels) == values.shape[1]
        source = Input(values, _weights(sample_weight, values), frame.names if frame and has_a_name_each else None)
        if reset:
            return source
        if fitted:
            refuse_empty_features(source, self._preparation, fitted)
        return self._preparation.attach(source)

    def _checked_rows(self, X: Any, reading: Reading) -> Any:
        """A two-dimensional NumPy, CSR or Dask array of numbers."""
        if not _is_lazy(X):
            if isinstance(X, list) and X and isinstance(X[0], np.ma.MaskedArray):
                X = np.ma.stack(X)
            X = unmasked(X) if isinstance(X, np.ma.MaskedArray) else X
            return check_array(X, accept_sparse="csr", ensure_all_finite=False, estimator=self, input_name="X")
        from kflock.sources.dask_collections import as_dask_array

        values = as_dask_array(X, reading)
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not all(values.shape):
            raise InputError(
                f"Expected a 2D array of numbers with at least one row, got {values.dtype} of shape {values.shape}."
            )
        return values

    def _open(self, source: Input, metric: Metric, k: int, needs: Needs) -> Dataset:
        workers = self.n_jobs
        if isinstance(workers, numbers.Integral) and workers < 0:
            workers = max(usable_cores() + 1 + int(workers), 1)
        compute = validate(ComputeSettings, {"workers": workers, "memory": self.memory, "device": self.device}, _NAMES)
        client = _active_client() if source.lazy else None
        return open_dataset(source, metric, k, needs, compute, client, is_users_array=True)

    def _open_to_label(self, source: Input) -> Dataset:
        k = len(self.cluster_centers_)
        return self._open(source, self._metric, k, labelling_needs(k))

    def _inertia(self, source: Input) -> float:
        with self._open_to_label(source) as data:
            return float(data.run(label_rows(self._centers())).costs.sum())

    def _per_row(self, source: Input, measure: Callable[..., Any], dtype: Any, trailing: tuple[int, ...] = ()) -> Any:
        """Returns `measure(centers, block)` for all rows, as a Dask array if they are lazy."""
        function = functools.partial(measure, self._centers())
        if source.lazy:
            from kflock.engine.lazy import map_chunks

            without_rows = replace(source.mapped_for(self._metric), values=None, weights=None)
            on_chunk = functools.partial(_on_chunk, function, without_rows, self._metric, self._n_features_out)
            return map_chunks(source, on_chunk, dtype, trailing)
        results = np.empty((source.shape[0], *trailing), dtype)

        def keep(block: Block) -> int:
            found = function(block)
            results[block.start : block.start + len(found)] = found
            return 0

        with self._open_to_label(source) as data:
            data.run_pass(Pass(keep))
        return results


def _weights(weights: Any, values: Any) -> Any:
    if weights is None:
        return None
    if isinstance(weights, numbers.Real):
        weights = np.broadcast_to(np.float64(float(weights)), values.shape[:1])
    elif _is_lazy(weights):
        from kflock.sources.dask_collections import as_dask_array

        weights = as_dask_array(weights, Reading())
        weights = weights if _is_lazy(values) else np.asarray(weights, np.float64)
    else:
        weights = np.asarray(unmasked(weights), np.float64)
    if weights.shape != values.shape[:1]:
        raise InputError(f"sample_weight has shape {weights.shape}, but the input has {values.shape[0]} rows.")
    return weights


def load(path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> KMeans:
    """Returns a fitted estimator from a stored result, or a sweep's best. It prepares rows as the fitted ones were."""
    from kflock.results.store.stored import open_result
    from kflock.sources.arrays.lazy import from_zarr

    result = open_result(os.fspath(path), storage_options).fit()
    model = result.model()
    settings = model.settings.model
    clusters = model.clusters
    estimator = KMeans(settings.k, random_state=settings.seed, **{name: getattr(settings, name) for name in _SHARED})
    estimator.init = settings.init if settings.init in SEEDINGS else clusters.centers.copy()
    estimator._stored = model
    estimator._preparation = model.preparation
    estimator.n_features_in_ = model.schema.width
    estimator._adopt(clusters, model.metric)
    if columns := model.schema.column_names:
        estimator.feature_names_in_ = np.array(columns, object)
    if "labels" in result:
        estimator.labels_ = from_zarr(result.array("labels"))
        estimator._has_local_labels = result.place.local
    return estimator
