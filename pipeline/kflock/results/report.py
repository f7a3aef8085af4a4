"""One offline HTML page about a result. It has no script, and loads nothing."""

from collections import defaultdict
from html import escape
from typing import Any

from kflock.results import charts, describe
from kflock.results.model import Model
from kflock.results.stored import Result
from kflock.results.tree import ward

_MOST_CLUSTERS, _LONGEST_CELL = 1000, 240
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body{font:15px/1.5 system-ui,sans-serif;color:#1d2330;background:#fff;max-width:1040px;margin:2em auto;padding:0 1.2em}
h1{font-size:1.6em;margin:0 0 .4em;overflow-wrap:anywhere}h2{font-size:1.15em;margin:1.8em 0 .3em}p{margin:.25em 0}
small{color:#5b6472}.scroll{max-height:44em;overflow:auto}.pair{display:flex;flex-wrap:wrap}.pair svg{flex:0 1 500px}
table{border-collapse:collapse;width:100%;font-size:.9em}th{position:sticky;top:0;background:#f1f3f6;text-align:left}
td,th{padding:.35em .6em;border-bottom:1px solid #e3e6eb;vertical-align:top}td{font-variant-numeric:tabular-nums}
.bar{display:block;height:.8em;min-width:2px;margin-top:.35em;border-radius:2px}svg{width:100%}
text{font-size:12px;fill:#4a5261}.middle{text-anchor:middle}.end{text-anchor:end}.strong{font-weight:600;fill:#1d2330}
.inverse{fill:#fff;font-weight:700;pointer-events:none}.grid{stroke:#e8eaee}polyline{fill:none;stroke-width:1.4}
.row{opacity:.55}.center,.ring{stroke:#1d2330;stroke-width:1.5}
"""


def _lines(lines: list[str]) -> str:
    return "".join(f"<p>{escape(line[0].upper() + line[1:])}</p>" for line in lines)


def _section(title: str, caption: str, body: str) -> str:
    return f"<h2>{title}</h2><p><small>{escape(caption)}</small></p>{body}"


def _table(listing: describe.Listing, bars: list[str] | None = None) -> str:
    rows = [[f"<th>{escape(head)}</th>" for head in listing.heads]]
    rows += [[f"<td>{escape(cell[:_LONGEST_CELL])}</td>" for cell in row] for row in listing.rows]
    for row, bar in zip(rows, ['<th style="width:7em">size</th>', *bars] if bars else [], strict=False):
        row.insert(1, bar)
    return f'<div class="scroll"><table>{"".join(f"<tr>{chr(10).join(row)}</tr>" for row in rows)}</table></div>'


def _picture(result: Result, model: Model) -> str:
    if (points := result.read("view/points")) is None:
        return ""
    projected = model.features.width > 2
    names = ["first principal direction", "second principal direction"] if projected else model.feature_names
    caption = f"{len(points):,} of the rows, coloured by cluster. Outlined dots are the centres."
    caption += " This is a projection: clusters that overlap here may lie apart." * projected
    return _section(
        "Rows",
        caption,
        charts.scatter(points, result.read("view/labels"), result.read("view/centers")[:_MOST_CLUSTERS], names),
    )


def _clusters(result: Result, model: Model) -> str:
    heads, rows = describe.cluster_listing(result, model, _MOST_CLUSTERS)
    sizes, caption = (
        model.outcome.sizes,
        "High and low are against the mean of all rows." * (model.features.idf is None),
    )
    if (numbers := result.read("view/extreme_rows")) is not None:
        ids = result.read("view/extreme_ids")
        heads = [*heads, "most typical", "most distant"]
        caption += " Rows are named by their number, from 0." * (ids is None)
        for label, row in enumerate(rows):
            names = (numbers if ids is None else ids)[:, label]
            row += [", ".join(str(name)[:60] for name in names[kind][numbers[kind, label] >= 0]) for kind in range(2)]
    styles = [f"width:{size / max(sizes.max(), 1):.0%};background:{charts.colour(at)}" for at, size in enumerate(sizes)]
    bars = [f'<td><span class="bar" style="{style}"></span></td>' for style in styles[: len(rows)]]
    caption += f" Only the first {_MOST_CLUSTERS:,} clusters are shown." * (len(sizes) > _MOST_CLUSTERS)
    return _section("Clusters", caption, _table(describe.Listing(heads, rows), bars))


def _course(result: Result, model: Model) -> str:
    sections, history = "", model.outcome.history
    if 1 < model.settings.model.k <= _MOST_CLUSTERS:
        tree = charts.dendrogram(ward(model.points, model.outcome.weights))
        sections += _section("Hierarchy", "Clusters that join low are alike.", tree)
    if history:
        steps = charts.curves([(list(range(len(history))), history)], "step", "inertia")
        sections += _section(
            "Convergence", "The inertia after seeding, and after each step.", f'<div class="pair">{steps}</div>'
        )
    if drift := result.attributes.get("drift"):
        values = {"centre's shift": drift["shift"], "change of share": drift["share_change"]}
        pair = "".join(charts.bars(each[:_MOST_CLUSTERS], name) for name, each in values.items())
        sections += _section("Drift", f"Since {drift['previous']}.", f'<div class="pair">{pair}</div>')
    return sections


def _scores(result: Result) -> str:
    best, kinds = result.attributes["best"], defaultdict[str, list[dict[str, Any]]](list)
    for run in sorted(
        (run for run in result.attributes["runs"] if run["rank"] and run["group"] == best["group"]),
        key=lambda run: run["k"],
    ):
        kinds[
            describe.settings_text(
                {key: value for key, value in run["settings"].items() if key not in ("model.k", "model.seed")}
            )
        ].append(run)
    pictures = ""
    for score in ("silhouette", "inertia", "agreement"):
        scored = [[run for run in runs if run[score] is not None] for runs in kinds.values()]
        marks = [
            (run["k"], run[score], "best" if score == "silhouette" else "elbow")
            for runs in scored
            for run in runs
            if (run == best and score == "silhouette") or (run["elbow"] and score == "inertia")
        ]
        if any(len(runs) > 1 for runs in scored):
            pictures += charts.curves(
                [([run["k"] for run in runs], [run[score] for run in runs]) for runs in scored], "k", score, marks
            )
    legend = " ".join(f'<b style="color:{charts.colour(place)}">{escape(kind)}</b>' for place, kind in enumerate(kinds))
    caption = "A higher silhouette means better separated clusters. Agreement is 1 where all seeds find the same ones."
    return _section(
        "Runs", caption, f'<p>{legend}</p><div class="pair">{pictures}</div>{_table(describe.sweep_listing(result))}'
    )


def render(result: Result) -> str:
    fit = result.fit()
    model = fit.model()
    title = escape(f"Clusters of {model.settings.input.path.rstrip('/').rpartition('/')[2]}")
    body = f"{_lines(describe.sweep_summary(result))}{_scores(result)}<h2>The best run</h2>" if result.is_sweep else ""
    body += _lines(describe.summary(fit, model)) + _picture(fit, model) + _clusters(fit, model) + _course(fit, model)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style></head>'
        f"<body><h1>{title}</h1>{body}</body></html>"
    )
