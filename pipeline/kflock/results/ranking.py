"""Which of a sweep's runs is best, and how sure that is."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kflock.algorithms.scores import agreement, elbow
from kflock.arrays import Labels
from kflock.config import Config
from kflock.results.model import Model

_WEAK_SILHOUETTE = 0.25
_OUTLYING_SHARE = 0.02  # of an even share
_LOPSIDED_SHARE = 0.95  # of the rows, in one cluster; a real minority this small keeps its own cluster at a larger k


@dataclass
class Run:
    number: int
    settings: dict[str, Any]  # the swept ones
    config: Config
    group: int  # runs of one group have the same preparation and metric
    model: Model | None = None
    error: str | None = None
    seconds: float = 0.0
    labels: Labels | None = None  # of the group's sample
    silhouette: float | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def k(self) -> int:
        return self.config.model.k

    @property
    def inertia(self) -> float:
        return self.model.outcome.inertia if self.model else np.inf

    @property
    def smallest(self) -> int | None:
        return int(self.model.outcome.sizes.min()) if self.model else None

    @property
    def is_lopsided(self) -> bool:
        """Whether it only splits a few outliers off, for which the silhouette gives nearly full marks."""
        return bool(self.model and self.model.outcome.shares.max() > _LOPSIDED_SHARE)

    def kin(self, *ignored: str) -> str:
        """Equal for runs that differ only in these settings."""
        return repr([(key, value) for key, value in self.settings.items() if key not in ignored])


def _grouped(runs: list[Run], key: Callable[[Run], object]) -> list[list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return list(groups.values())


def _merit(run: Run) -> tuple[float, ...]:
    """Lower for the better run. Two groups' scores cannot be compared, so the earlier group counts as better."""
    return run.is_lopsided, run.group, np.inf if run.silhouette is None else -run.silhouette, run.inertia


def _doubts(best: Run, curve: list[Run]) -> list[str]:
    assert best.model
    doubts, sizes = [], best.model.outcome.sizes
    if len(curve) > 1 and best.k in (ks := (curve[0].k, curve[-1].k)):
        doubts.append(f"the winner, k={best.k}, is at the edge of the range {ks[0]}..{ks[1]}")
    if (few := sizes[sizes <= max(_OUTLYING_SHARE * sizes.mean(), 2 * (sizes.mean() > 20))]).size:
        doubts.append(f"the winner owes a cluster to a few outliers ({few.min():,} rows; see input.scale)")
    if best.silhouette is None or best.silhouette < _WEAK_SILHOUETTE:
        doubts.append(f"even the best silhouette is under {_WEAK_SILHOUETTE}, so the clusters overlap")
    return doubts


def rank(runs: list[Run]) -> tuple[Run, dict[str, Any]]:
    """The best run, and the sweep's attributes."""
    records = {
        run.number: {
            **{name: getattr(run, name) for name in ("settings", "k", "group", "inertia", "silhouette", "smallest")},
            "run": run.number,
            "seconds": run.seconds,
            "error": run.error,
            "warnings": [*run.warnings, "nearly all rows in one cluster"] if run.is_lopsided else run.warnings,
            "agreement": None,
            "rank": None,
            "elbow": False,
        }
        for run in runs
    }
    standing = []
    for seeds in _grouped([run for run in runs if run.model], lambda run: run.kin("model.seed")):
        standing.append(min(seeds, key=lambda run: (run.is_lopsided, run.inertia)))
        samples = [run.labels for run in seeds if run.labels is not None]
        if scores := [agreement(*pair) for pair in itertools.combinations(samples[:10], 2)]:
            for run in seeds:
                records[run.number]["agreement"] = float(np.mean(scores))
    standing.sort(key=_merit)
    for group in _grouped(standing, lambda run: run.group):
        for place, run in enumerate(group, 1):
            records[run.number]["rank"] = place
    best, doubts = standing[0], []
    for curve in _grouped(sorted(standing, key=lambda run: run.k), lambda run: run.kin("model.seed", "model.k")):
        bend = elbow([run.k for run in curve], [run.inertia for run in curve])
        for run in curve:
            records[run.number]["elbow"] = run.k == bend
            doubts += _doubts(best, curve) if run is best and len(curve) > 1 else []
    verdict = f"The data shows no clear k: {'; '.join(doubts)}." if doubts else None
    return best, {"runs": list(records.values()), "best": records[best.number], "verdict": verdict}
