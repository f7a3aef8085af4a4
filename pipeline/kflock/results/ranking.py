"""Which of a sweep's runs is best, and how sure that is."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kflock.algorithms.scores import elbow
from kflock.arrays import Labels
from kflock.config import Config
from kflock.results.model import Model

_WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's limit for "no substantial structure"
_OUTLYING_SHARE = 0.02  # of the mean cluster's rows
_OUTLYING_ROWS = 2  # so few are outliers too,
_ROOMY_CLUSTER = 20  # where the mean cluster has more rows than this
_LOPSIDED_SHARE = 0.95  # of the rows, in one cluster; a real minority this small keeps its own cluster at a larger k
_COMPARED_SEEDS = 10  # their pairs are enough for a mean


@dataclass
class SweepRun:
    """One combination of a sweep's settings. The sweep fills in its model and scores, or its error."""

    number: int
    settings: dict[str, Any]  # the swept ones
    config: Config
    group: int  # runs of one group have the same preparation and metric
    model: Model | None = None
    error: str | None = None
    seconds: float = 0.0
    labels: Labels | None = None  # of the group's preview sample
    silhouette: float | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self.config.model.k

    @property
    def inertia(self) -> float:
        """The model's inertia, or infinity if there is none."""
        return self.model.clusters.inertia if self.model else np.inf

    @property
    def is_lopsided(self) -> bool:
        """Whether it only splits a few outliers off, for which the silhouette gives nearly full marks."""
        return bool(self.model and self.model.clusters.shares.max() > _LOPSIDED_SHARE)

    def settings_except(self, *ignored: str) -> str:
        """Returns equal text for runs that differ only in these settings."""
        return repr([(key, value) for key, value in self.settings.items() if key not in ignored])


def rank(runs: list[SweepRun]) -> tuple[SweepRun, dict[str, Any]]:
    """Returns the best run, and the sweep's attributes. Of runs that differ only in their seed, one is ranked."""
    records = {run.number: _record(run) for run in runs}
    ranked = []
    for seeds in _grouped([run for run in runs if run.model], lambda run: run.settings_except("model.seed")):
        ranked.append(min(seeds, key=lambda run: (run.is_lopsided, run.inertia)))
        agreement = _agreement(seeds)
        for run in seeds:
            records[run.number]["agreement"] = agreement

    ranked.sort(key=_merit)
    for group in _grouped(ranked, lambda run: run.group):
        for position, run in enumerate(group, 1):
            records[run.number]["rank"] = position

    best = ranked[0]
    doubts = []
    by_k = sorted(ranked, key=lambda run: run.k)
    for curve in _grouped(by_k, lambda run: run.settings_except("model.seed", "model.k")):
        bend = elbow([run.k for run in curve], [run.inertia for run in curve])
        for run in curve:
            records[run.number]["elbow"] = run.k == bend
            if run is best and len(curve) > 1:
                doubts = _doubts(best, curve)
    verdict = f"The data shows no clear k: {'; '.join(doubts)}." if doubts else None
    return best, {"runs": list(records.values()), "best": records[best.number], "verdict": verdict}


def _record(run: SweepRun) -> dict[str, Any]:
    """Returns a run's entry in the attributes, as far as it does not depend on the others."""
    return {
        "settings": run.settings,
        "k": run.k,
        "group": run.group,
        "inertia": run.inertia,
        "silhouette": run.silhouette,
        "smallest": int(run.model.clusters.sizes.min()) if run.model else None,
        "run": run.number,
        "seconds": run.seconds,
        "error": run.error,
        "warnings": [*run.warnings, "nearly all rows in one cluster"] if run.is_lopsided else run.warnings,
        "agreement": None,
        "rank": None,
        "elbow": False,
    }


def _grouped(runs: list[SweepRun], key: Callable[[SweepRun], object]) -> list[list[SweepRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _agreement(seeds: list[SweepRun]) -> float | None:
    """Returns the mean adjusted Rand index between the runs' labels, or None for a single run."""
    labellings = [run.labels for run in seeds if run.labels is not None][:_COMPARED_SEEDS]
    if len(labellings) < 2:
        return None
    from sklearn.metrics import adjusted_rand_score

    return float(np.mean([adjusted_rand_score(*pair) for pair in itertools.combinations(labellings, 2)]))


def _merit(run: SweepRun) -> tuple[float, ...]:
    """Sorts the better run first. Two groups' scores cannot be compared, so the earlier group counts as better."""
    return run.is_lopsided, run.group, np.inf if run.silhouette is None else -run.silhouette, run.inertia


def _doubts(best: SweepRun, curve: list[SweepRun]) -> list[str]:
    """Lists the reasons not to trust the best run's k. `curve` has the runs that differ from it only in k."""
    assert best.model
    doubts = []
    lowest_k = curve[0].k
    highest_k = curve[-1].k
    if best.k in (lowest_k, highest_k):
        doubts.append(f"the winner, k={best.k}, is at the edge of the range {lowest_k}..{highest_k}")
    sizes = best.model.clusters.sizes
    few_rows = _OUTLYING_SHARE * float(sizes.mean())
    if sizes.mean() > _ROOMY_CLUSTER:
        few_rows = max(few_rows, _OUTLYING_ROWS)
    if sizes.min() <= few_rows:
        doubts.append(f"the winner owes a cluster to a few outliers ({sizes.min():,} rows; see input.scale)")
    if best.silhouette is None or best.silhouette < _WEAK_SILHOUETTE:
        doubts.append(f"even the best silhouette is under {_WEAK_SILHOUETTE}, so the clusters overlap")
    return doubts
