"""One offline HTML page about a result. It has no script and loads nothing, and htpy escapes all its text."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import htpy as h
from markupsafe import Markup

from kflock.results.model import Model
from kflock.results.report import charts, describe
from kflock.results.store.stored import StoredResult
from kflock.results.tree import tree_of

# These keep the page under a few MB.
_MOST_CLUSTERS = 1000
_LONGEST_CELL = 240
_LONGEST_ID = 60
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_BAR_EMS = 7  # the width of the largest cluster's bar

type _Run = dict[str, Any]  # as the attributes have it


def render(result: StoredResult) -> str:
    """Returns the page."""
    fit = result.fit()
    model = fit.model()
    title = f"Clusters of {model.settings.input.path.rstrip('/').rpartition('/')[2]}"
    style = Path(__file__).with_suffix(".css").read_text()
    head = h.head[
        h.meta(charset="utf-8"),
        h.meta(name="viewport", content="width=device-width"),
        h.meta(http_equiv="Content-Security-Policy", content=_POLICY),
        h.link(rel="icon", href="data:,"),
        h.title[title],
        h.style[Markup(style)],
    ]
    body: list[h.Node] = [h.h1[title]]
    if result.is_sweep:
        body += [_paragraphs(describe.sweep_summary(result)), _runs(result), h.h2["The best run"]]
    body += [
        _paragraphs(describe.summary(fit, model)),
        _picture(fit, model),
        _clusters(fit, model),
        _hierarchy(model),
        _convergence(model),
        _drift(fit),
    ]
    return str(h.html(lang="en")[head, h.body[body]])


def _paragraphs(lines: list[str]) -> h.Node:
    return [h.p[line[0].upper() + line[1:]] for line in lines]


def _section(title: str, caption: str, *content: h.Node) -> h.Node:
    return [h.h2[title], h.p[h.small[caption]], content]


def _table(table: describe.TextTable, bars: list[h.Element] | None = None) -> h.Element:
    """Returns a table that scrolls. Any bars make its second column."""
    heads = [h.th[head] for head in table.heads]
    rows = [[h.td[cell[:_LONGEST_CELL]] for cell in row] for row in table.rows]
    if bars:
        heads.insert(1, h.th(style=f"width:{_BAR_EMS}em")["size"])
        for row, bar in zip(rows, bars, strict=True):
            row.insert(1, h.td[bar])
    return h.div(class_="scroll")[h.table[h.tr[heads], [h.tr[row] for row in rows]]]


def _picture(result: StoredResult, model: Model) -> h.Node:
    if (points := result.read("view/points")) is None:
        return None
    caption = f"{len(points):,} of the rows, coloured by cluster. Outlined dots are the centres."
    if model.schema.width > points.shape[1]:
        names = ["first principal direction", "second principal direction"]
        caption += " This is a projection: clusters that overlap here may lie apart."
    else:
        names = model.schema.feature_names
    centers = result.read("view/centers")[:_MOST_CLUSTERS]
    return _section("Rows", caption, charts.scatter(points, result.read("view/labels"), centers, names))


def _clusters(result: StoredResult, model: Model) -> h.Node:
    heads, rows = describe.cluster_table(result, model, _MOST_CLUSTERS)
    captions = []
    if model.schema.idf is None:
        captions.append("High and low are against the mean of all rows.")
    if (numbers := result.read("view/extreme_rows")) is not None:
        names = result.read("view/extreme_ids")
        if names is None:
            names = numbers
            captions.append("Rows are named by their number, from 0.")
        for kind, head in enumerate(["most typical", "most distant"]):
            heads.append(head)
            for label, row in enumerate(rows):
                found = names[kind, label][numbers[kind, label] >= 0]
                row.append(", ".join(str(name)[:_LONGEST_ID] for name in found))

    sizes = model.clusters.sizes
    if len(sizes) > _MOST_CLUSTERS:
        captions.append(f"Only the first {_MOST_CLUSTERS:,} clusters are shown.")
    lengths = sizes[:_MOST_CLUSTERS] / max(int(sizes.max()), 1)
    bars = [
        h.span(class_="bar", style=f"width:{length:.0%};background:{charts.colour(label)}")
        for label, length in enumerate(lengths)
    ]
    return _section("Clusters", " ".join(captions), _table(describe.TextTable(heads, rows), bars))


def _hierarchy(model: Model) -> h.Node:
    if not 1 < model.settings.model.k <= _MOST_CLUSTERS:
        return None
    return _section("Hierarchy", "Clusters that join low are alike.", charts.dendrogram(tree_of(model)))


def _convergence(model: Model) -> h.Node:
    if not (history := model.clusters.history):
        return None
    chart = charts.curves([(list(range(len(history))), history)], "step", "inertia")
    return _section("Convergence", "The inertia after seeding, and after each step.", h.div(class_="pair")[chart])


def _drift(result: StoredResult) -> h.Node:
    if not (drift := result.attributes.get("drift")):
        return None
    shifts = charts.bars(drift["shift"][:_MOST_CLUSTERS], "centre's shift")
    shares = charts.bars(drift["share_change"][:_MOST_CLUSTERS], "change of share")
    return _section("Drift", f"Since {drift['previous']}.", h.div(class_="pair")[shifts, shares])


def _runs(result: StoredResult) -> h.Node:
    best = result.attributes["best"]
    compared = [run for run in result.attributes["runs"] if run["rank"] and run["group"] == best["group"]]
    curves: dict[str, list[_Run]] = defaultdict(list)
    for run in sorted(compared, key=lambda run: run["k"]):
        others = {key: value for key, value in run["settings"].items() if key not in ("model.k", "model.seed")}
        curves[describe.settings_text(others)].append(run)

    legend = [h.b(style=f"color:{charts.colour(number)}")[name, " "] for number, name in enumerate(curves)]
    pictures = [
        _score_chart(curves, "silhouette", [best], "best"),
        _score_chart(curves, "inertia", [run for run in compared if run["elbow"]], "elbow"),
        _score_chart(curves, "agreement", [], ""),
    ]
    caption = "A higher silhouette means better separated clusters. Agreement is 1 where all seeds find the same ones."
    return _section("Runs", caption, h.p[legend], h.div(class_="pair")[pictures], _table(describe.sweep_table(result)))


def _score_chart(curves: dict[str, list[_Run]], score: str, marked: list[_Run], word: str) -> h.Node:
    """Draws a score against k, if any curve has more than one point."""
    scored = [[run for run in runs if run[score] is not None] for runs in curves.values()]
    if all(len(runs) < 2 for runs in scored):
        return None
    series = [([run["k"] for run in runs], [run[score] for run in runs]) for runs in scored]
    marks = [(run["k"], run[score], word) for run in marked if run[score] is not None]
    return charts.curves(series, "k", score, marks)
