"""A stored result in words and tables, for the terminal, Prefect and the report alike."""

from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats
from kflock.results.model import Model
from kflock.results.stored import Result
from kflock.sources.names import listing
from kflock.sources.reading import OTHER_USES

_TRAITS, _TERMS = 3, 8


class Listing(NamedTuple):
    heads: list[str]
    rows: list[list[str]]


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.6g}"


def _score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def traits(model: Model, deviations: Floats | None, most: int | None = None) -> list[str]:
    """What sets each cluster apart: its top terms, or the features in which it lies furthest from the mean."""
    points, names, weights = model.points, model.features.shown_names, model.outcome.weights
    mean, found = weights @ points / (weights.sum() or 1), []
    spreads = np.ones(len(mean)) if deviations is None else np.where(deviations > 0, deviations, np.inf)
    centers = model.outcome.centers
    centers = np.where(np.abs(centers) > 1e-12 * np.abs(centers).max(0), centers, 0)  # not the rounding of a zero
    for point, center in zip(points[:most], centers[:most], strict=True):
        if model.features.idf is not None:
            top = np.argsort(mean - point, kind="stable")[:_TERMS]
            found.append(", ".join(names[place] for place in top if point[place] > 0))
            continue
        gaps = (point - mean) / spreads
        top = np.argsort(-np.abs(gaps), kind="stable")[:_TRAITS]
        values = ["" if model.metric.normalised else f" ({center[place]:.4g})" for place in top]
        said = [
            f"{'high' if gaps[place] > 0 else 'low'} {names[place]}{value}"
            for place, value in zip(top, values, strict=True)
            if abs(gaps[place]) > 0.1
        ]
        found.append(", ".join(said))
    return found


def cluster_listing(result: Result, model: Model, most: int | None = None) -> Listing:
    outcome, drift = model.outcome, result.attributes.get("drift")
    heads = ["cluster", "rows", "share", "cost per row"]
    columns = [
        [str(label) for label in range(len(outcome.sizes))],
        [f"{size:,}" for size in outcome.sizes],
        [f"{share:.1%}" for share in outcome.shares],
        [f"{cost / weight:.4g}" if weight else "" for cost, weight in zip(outcome.costs, outcome.weights, strict=True)],
    ]
    if drift:
        heads += ["shift", "share change"]
        columns += [
            [f"{shift:.3g}" for shift in drift["shift"]],
            [f"{change:+.1%}" for change in drift["share_change"]],
        ]
    if outcome.medoid_rows is not None:
        heads.append("medoid row")
        columns.append([str(row) for row in outcome.medoid_rows])
    heads.append("top terms" if model.features.idf is not None else "set apart by")
    columns.append(traits(model, result.read("view/deviations"), most))
    return Listing(heads, [list(row) for row in zip(*(column[:most] for column in columns), strict=True)])


def summary(result: Result, model: Model) -> list[str]:
    attributes, settings, outcome = result.attributes, model.settings.model, model.outcome
    rows, kind = attributes["input"]["rows"], "features" if model.features.idf is None else "terms"
    ending = "converged" if outcome.converged else "not yet converged"
    course = f"{ending} at step {outcome.n_iter}" if outcome.n_iter or settings.max_iter else "labelled only"
    lines = [
        f"{rows:,} rows of {model.features.width:,} {kind} in {settings.k:,} clusters ({settings.metric})",
        f"inertia {number(outcome.inertia)}; {course}; passes over the rows: {outcome.passes}",
    ]
    if unlabelled := rows - int(outcome.sizes.sum()):
        lines.append(f"rows left out, with label -1: {unlabelled:,}")
    if unused := [f"{name} ({why})" for name, why in attributes["input"]["left_out"].items() if why not in OTHER_USES]:
        lines.append(f"columns left out: {listing(unused, 20)}")
    if drift := attributes.get("drift"):
        (rows_before, rows_now), (cost_before, cost_now) = drift["rows"], drift["cost_per_row"]
        lines.append(
            f"drift since {drift['previous']}: rows {rows_before:,} -> {rows_now:,}, "
            f"cost per row {cost_before:.4g} -> {cost_now:.4g}, largest shift {max(drift['shift']):.3g}"
        )
        if drift.get("reseed"):
            lines.append(
                f"A fresh seeding would be clearly better: {drift['fresh_gain']:.0%} less inertia on a sample. "
                "Run once with model.init: k-means||, which renumbers the clusters."
            )
    return [*lines, *attributes.get("advice", [])]


def settings_text(settings: dict[str, Any]) -> str:
    return " ".join(f"{key.partition('.')[2]}={value}" for key, value in settings.items())


def sweep_summary(result: Result) -> list[str]:
    runs, best = result.attributes["runs"], result.attributes["best"]
    lines = [f"{len(runs)} runs. The best is run {best['run']}: {settings_text(best['settings'])}."]
    if len({run["group"] for run in runs}) > 1:
        origin = "the first that has a sound run" if best["group"] else "the first"
        lines.append(f"Groups differ in preparation or metric, so each is ranked apart; the best is from {origin}.")
    return lines + [result.attributes["verdict"]] * bool(result.attributes["verdict"])


def sweep_listing(result: Result) -> Listing:
    heads, rows = (
        ["run", "settings", "group", "rank", "inertia", "silhouette", "smallest", "agreement", "seconds", "note"],
        [],
    )
    for run in result.attributes["runs"]:
        marks = ["best"] * (run == result.attributes["best"]) + ["elbow"] * run["elbow"] + run["warnings"]
        figures = [
            number(run["rank"]),
            number(run["inertia"]),
            _score(run["silhouette"]),
            number(run["smallest"]),
            _score(run["agreement"]),
        ]
        note = f"failed: {run['error']}" if run["error"] else ", ".join(marks)
        rows.append(
            [
                str(run["run"]),
                settings_text(run["settings"]),
                str(run["group"]),
                *figures,
                f"{run['seconds']:.2f}",
                note,
            ]
        )
    shown = [
        place
        for place, head in enumerate(heads)
        if any(row[place] not in ("", "0" * (head == "group")) for row in rows)
    ]
    return Listing([heads[place] for place in shown], [[row[place] for place in shown] for row in rows])


def description(result: Result, most: int | None = None) -> list[str | Listing]:
    """Lines and tables, with at most so many clusters."""
    fit = result.fit()
    model = fit.model()
    parts: list[str | Listing] = [*sweep_summary(result), sweep_listing(result)] if result.is_sweep else []
    parts += [*summary(fit, model), cluster_listing(fit, model, most)]
    hidden = model.settings.model.k - (most or model.settings.model.k)
    return parts + [f"... and {hidden:,} more clusters; kflock show lists them all."] * (hidden > 0)
