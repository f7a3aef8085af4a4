"""A stored result in words and tables, for the terminal, Prefect and the report alike."""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats
from kflock.results.model import Model
from kflock.results.store.stored import StoredResult
from kflock.sources.names import listing
from kflock.sources.reading import OTHER_USES

# As many as fit on a line.
_SHOWN_FEATURES = 3
_SHOWN_TERMS = 8
_NOTABLE_GAP = 0.1  # standard deviations from the mean; a feature that is nearer sets nothing apart
_ROUNDING = 1e-12  # beside a feature's largest centre, a smaller value is shown as 0


class TextTable(NamedTuple):
    """A table whose cells are ready to print."""

    heads: list[str]
    rows: list[list[str]]

    @staticmethod
    def of_columns(columns: dict[str, list[str]]) -> TextTable:
        """Makes one from columns by their heads."""
        return TextTable(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def description(result: StoredResult, most: int | None = None) -> list[str | TextTable]:
    """Returns all the lines and tables about a result, with at most so many clusters."""
    parts: list[str | TextTable] = []
    if result.is_sweep:
        parts += [*sweep_summary(result), sweep_table(result)]
    fit = result.fit()
    model = fit.model()
    parts += [*summary(fit, model), cluster_table(fit, model, most)]
    k = model.settings.model.k
    if most and k > most:
        parts.append(f"... and {k - most:,} more clusters; kflock show lists them all.")
    return parts


def summary(result: StoredResult, model: Model) -> list[str]:
    """Returns the lines that head a fit: its shape, how it ended, what was left out, its drift and any advice."""
    attributes = result.attributes
    settings = model.settings.model
    clusters = model.clusters
    rows = attributes["input"]["rows"]
    kind = "features" if model.schema.idf is None else "terms"
    ending = "labelled only"
    if clusters.n_iter or settings.max_iter:
        ending = f"{'converged' if clusters.converged else 'not yet converged'} at step {clusters.n_iter}"
    lines = [
        f"{rows:,} rows of {model.schema.width:,} {kind} in {settings.k:,} clusters ({settings.metric})",
        f"inertia {_number(clusters.inertia)}; {ending}; passes over the rows: {clusters.passes}",
    ]
    if unlabelled := rows - int(clusters.sizes.sum()):
        lines.append(f"rows left out, with label -1: {unlabelled:,}")
    if unused := [f"{name} ({why})" for name, why in attributes["input"]["left_out"].items() if why not in OTHER_USES]:
        lines.append(f"columns left out: {listing(unused, 20)}")
    if drift := attributes.get("drift"):
        lines += _drift_lines(drift)
    return [*lines, *attributes.get("advice", [])]


def _drift_lines(drift: dict[str, Any]) -> list[str]:
    rows_before, rows_now = drift["rows"]
    cost_before, cost_now = drift["cost_per_row"]
    lines = [
        f"drift since {drift['previous']}: rows {rows_before:,} -> {rows_now:,}, "
        f"cost per row {cost_before:.4g} -> {cost_now:.4g}, largest shift {max(drift['shift']):.3g}"
    ]
    if drift.get("reseed"):
        lines.append(
            f"A fresh seeding would be clearly better: {drift['fresh_gain']:.0%} less inertia on a sample. "
            "Run once with model.init: k-means||, which renumbers the clusters."
        )
    return lines


def cluster_table(result: StoredResult, model: Model, most: int | None = None) -> TextTable:
    """Returns a line for each cluster, or for the first `most` of them."""
    clusters = model.clusters
    costs_and_weights = zip(clusters.costs, clusters.weights, strict=True)
    columns = {
        "cluster": [str(label) for label in range(len(clusters.sizes))],
        "rows": [f"{size:,}" for size in clusters.sizes],
        "share": [f"{share:.1%}" for share in clusters.shares],
        "cost per row": [f"{cost / weight:.4g}" if weight else "" for cost, weight in costs_and_weights],
    }
    if drift := result.attributes.get("drift"):
        columns["shift"] = [f"{shift:.3g}" for shift in drift["shift"]]
        columns["share change"] = [f"{change:+.1%}" for change in drift["share_change"]]
    if clusters.medoid_rows is not None:
        columns["medoid row"] = [str(row) for row in clusters.medoid_rows]
    if model.schema.idf is None:
        columns["set apart by"] = _notable_features(model, result.read("view/deviations"), most)
    else:
        columns["top terms"] = _top_terms(model, most)
    return TextTable.of_columns({head: cells[:most] for head, cells in columns.items()})


def _mean_of_all(model: Model) -> Floats:
    weights = model.clusters.weights
    return np.asarray(weights @ model.points / (weights.sum() or 1))


def _top_terms(model: Model, most: int | None) -> list[str]:
    """Names, for each cluster, the terms that it has more of than the mean document does."""
    names = model.schema.shown_names
    mean = _mean_of_all(model)
    found = []
    for point in model.points[:most]:
        top = np.argsort(mean - point, kind="stable")[:_SHOWN_TERMS]
        found.append(", ".join(names[term] for term in top if point[term] > 0))
    return found


def _notable_features(model: Model, deviations: Floats | None, most: int | None) -> list[str]:
    """Names, for each cluster, the features in which it lies furthest from the mean."""
    names = model.schema.shown_names
    mean = _mean_of_all(model)
    spreads = np.ones(len(mean)) if deviations is None else np.where(deviations > 0, deviations, np.inf)
    magnitudes = np.abs(model.clusters.centers)
    centers = np.where(magnitudes > _ROUNDING * magnitudes.max(0), model.clusters.centers, 0)
    found = []
    for point, center in zip(model.points[:most], centers[:most], strict=True):
        gaps = (point - mean) / spreads
        phrases = []
        for feature in np.argsort(-np.abs(gaps), kind="stable")[:_SHOWN_FEATURES]:
            if abs(gaps[feature]) > _NOTABLE_GAP:
                side = "high" if gaps[feature] > 0 else "low"
                value = "" if model.metric.normalised else f" ({center[feature]:.4g})"
                phrases.append(f"{side} {names[feature]}{value}")
        found.append(", ".join(phrases))
    return found


def settings_text(settings: dict[str, Any]) -> str:
    """Returns a run's swept settings in short, such as `k=5 seed=1`."""
    return " ".join(f"{key.partition('.')[2]}={value}" for key, value in settings.items())


def sweep_summary(result: StoredResult) -> list[str]:
    """Returns the lines that head a sweep."""
    runs = result.attributes["runs"]
    best = result.attributes["best"]
    lines = [f"{len(runs)} runs. The best is run {best['run']}: {settings_text(best['settings'])}."]
    if len({run["group"] for run in runs}) > 1:
        origin = "the first that has a sound run" if best["group"] else "the first"
        lines.append(f"Groups differ in preparation or metric, so each is ranked apart; the best is from {origin}.")
    if verdict := result.attributes["verdict"]:
        lines.append(verdict)
    return lines


def sweep_table(result: StoredResult) -> TextTable:
    """Returns a line for each run, without the columns that say nothing."""
    runs = result.attributes["runs"]
    columns = {
        "run": [str(run["run"]) for run in runs],
        "settings": [settings_text(run["settings"]) for run in runs],
        "group": [str(run["group"]) for run in runs],
        "rank": [_number(run["rank"]) for run in runs],
        "inertia": [_number(run["inertia"]) for run in runs],
        "silhouette": [_score(run["silhouette"]) for run in runs],
        "smallest": [_number(run["smallest"]) for run in runs],
        "agreement": [_score(run["agreement"]) for run in runs],
        "seconds": [f"{run['seconds']:.2f}" for run in runs],
        "note": [_run_note(run, is_best=run == result.attributes["best"]) for run in runs],
    }
    if not any(run["group"] for run in runs):
        del columns["group"]
    return TextTable.of_columns({head: cells for head, cells in columns.items() if any(cells)})


def _run_note(run: dict[str, Any], is_best: bool) -> str:
    if run["error"]:
        return f"failed: {run['error']}"
    marks = []
    if is_best:
        marks.append("best")
    if run["elbow"]:
        marks.append("elbow")
    return ", ".join(marks + run["warnings"])


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
