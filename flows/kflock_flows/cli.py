"""The `kflock` command. Each command imports what it needs, so that small jobs start quickly."""

import gc
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

import kflock
from kflock.config.loading import load_config, parse_overrides, partial_config
from kflock.config.secrets import redact
from kflock.errors import InputError, KflockError
from kflock_flows import terminal
from kflock_flows.signals import Interrupted, stop_on_signals

if TYPE_CHECKING:
    from kflock.config import Config
    from kflock.results.store.stored import StoredResult

_SUMMARY_CLUSTERS = 30  # about a screen


class _Commands(TyperGroup):
    """The group of commands, whose usage errors hold no credentials."""

    def invoke(self, ctx: Any) -> Any:
        """Hides the credentials in arguments that a usage error quotes."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = redact(message)
            raise


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file.")]
Stored = Annotated[str, typer.Argument(metavar="RESULT", help="The output of a run.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override a setting. Repeatable.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the shape, blocks and planned memory, and stop.")]
Date = Annotated[str | None, typer.Option(help="Run as if scheduled then, e.g. 2027-01-31.")]


def _overrides(assignments: list[str] | None, overwrite: bool, given: dict[str, Any] | None = None) -> dict[str, Any]:
    options = (given or {}) | {"output.overwrite": overwrite or None}
    return parse_overrides(assignments or []) | {key: value for key, value in options.items() if value is not None}


def _open(url: str, assignments: list[str] | None) -> StoredResult:
    from kflock.results.store.stored import open_result

    return open_result(url, _storage_options(assignments))


def _storage_options(assignments: list[str] | None) -> dict[str, Any]:
    return partial_config(parse_overrides(assignments or [])).output.storage_options


@contextmanager
def _open_fit(url: str, assignments: list[str] | None, needs_rows: bool) -> Iterator[StoredResult]:
    """A fit, or a sweep's best. Another run of a sweep gets its rows by labelling its input again."""
    stored = _open(url, assignments).fit()
    if "labels" in stored or not needs_rows:
        yield stored
        return
    from kflock.jobs.predict import labelled_again

    with labelled_again(url, stored, parse_overrides(assignments or [])) as labelled:
        yield labelled


def _announce(result: StoredResult) -> None:
    from kflock.results.report.describe import description

    terminal.print_parts([*description(result, _SUMMARY_CLUSTERS), f"Stored in {result.place}"])


def _run_here(config: Config, date: str | None) -> None:
    from kflock.jobs.attempts import run_job
    from kflock.jobs.job import Job

    with terminal.progress() as reporter:
        result = run_job(Job(config, reporter, date))
    _announce(result)


def _print_plan(config: Config, date: str | None) -> None:
    from kflock.jobs.dry_run import dry_run
    from kflock.jobs.job import Job

    with terminal.progress() as reporter:
        lines = dry_run(Job(config, reporter, date))
    terminal.print_parts(lines)


def _version(asked: bool) -> None:
    if asked:
        print(f"kflock {kflock.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """k-means for data of any size."""


@app.command()
def fit(
    source: Annotated[str | None, typer.Argument(metavar="INPUT", help="A file, folder, glob or URL.")] = None,
    k: Annotated[str | None, typer.Option("-k", "--k", help="The number of clusters; 2..12 sweeps.")] = None,
    output: Annotated[
        str | None, typer.Option("-o", "--output", help="Where to store the result, e.g. out.zarr.")
    ] = None,
    config: Annotated[str | None, typer.Option(help="A YAML file that supplies any of this.")] = None,
    assignments: Set = None,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
    date: Date = None,
) -> None:
    """Cluster an input at once, without Prefect."""
    overrides = _overrides(assignments, overwrite, {"input.path": source, "model.k": k, "output.path": output})
    if dry_run and not config:
        overrides.setdefault("output.path", f"{os.urandom(8).hex()}.zarr")
    settings = load_config(config, overrides)
    if dry_run:
        _print_plan(settings, date)
    else:
        _run_here(settings, date)


@app.command()
def run(
    config: ConfigFile,
    assignments: Set = None,
    overwrite: Overwrite = False,
    dry_run: DryRun = False,
    date: Date = None,
) -> None:
    """Run a config as a Prefect flow, on the configured API or else an embedded one."""
    overrides = _overrides(assignments, overwrite)
    settings = load_config(config, overrides)
    if dry_run:
        _print_plan(settings, date)
        return
    from kflock_flows.launching import run_flow

    with terminal.progress() as reporter:
        result = run_flow(config, overrides, date, reporter)
    _announce(result)


@app.command()
def serve(config: ConfigFile, assignments: Set = None, overwrite: Overwrite = False) -> None:
    """Run a config on its schedule, until stopped."""
    from kflock_flows.launching import serve_flow

    serve_flow(config, _overrides(assignments, overwrite))


@app.command()
def predict(
    result: Stored,
    source: Annotated[str, typer.Argument(metavar="INPUT", help="New rows.")],
    output: Annotated[str, typer.Option("-o", "--output", help="Where to store their labels.")],
    assignments: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Label new rows, prepared exactly as the fitted ones were."""
    from kflock.jobs.predict import run_prediction

    overrides = _overrides(assignments, overwrite, {"input.path": source, "output.path": output})
    with terminal.progress() as reporter:
        labelled = run_prediction(result, overrides, reporter)
    _announce(labelled)


@app.command()
def show(
    result: Stored,
    members: Annotated[bool, typer.Option("--members", help="List the rows of each cluster.")] = False,
    tree: Annotated[bool, typer.Option("--tree", help="Draw the clusters' hierarchy.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the attributes.")] = False,
    assignments: Set = None,
) -> None:
    """Print a summary and a table of clusters."""
    from kflock.results.report.describe import description

    stored = _open(result, assignments)
    if as_json and (members or tree):
        raise InputError("--json prints the attributes alone. Leave out --members and --tree.")
    if as_json:
        print(json.dumps(stored.attributes, indent=2))
    elif not members and not tree:
        terminal.print_parts(description(stored))
    if tree:
        terminal.print_parts(terminal.tree_lines(stored.fit()))
    if members:
        with _open_fit(result, assignments, needs_rows=True) as fit:
            terminal.print_parts(terminal.member_lines(fit))


@app.command()
def export(
    result: Stored,
    file: Annotated[str, typer.Argument(help="Ends in .csv, .tsv or .parquet.")],
    with_input: Annotated[bool, typer.Option("--with-input", help="Add the input's columns.")] = False,
    centers: Annotated[
        bool, typer.Option("--centers", "--centres", help="Write the centres instead, also to .npy.")
    ] = False,
    groups: Annotated[int | None, typer.Option(help="Label rows by the hierarchy's cut into so many groups.")] = None,
    assignments: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Write each row's id, label and distance."""
    from kflock.faults import writing_to
    from kflock.results.export import tables
    from kflock.storage import Place

    target = Place.of(file, _storage_options(assignments))
    with _open_fit(result, assignments, needs_rows=not centers) as stored, writing_to(target):
        settings = load_config(None, stored.attributes["config"] | parse_overrides(assignments or []))
        tables.export(stored, target, overwrite, centers, groups, settings if with_input else None)
    terminal.print_parts([f"Wrote {target}"])


@app.command()
def report(
    result: Stored,
    output: Annotated[str, typer.Option("-o", "--output", help="The HTML file to write.")],
    assignments: Set = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one self-contained page about a fit or a sweep."""
    from kflock.faults import writing_to
    from kflock.results.report.page import render
    from kflock.storage import Place

    stored = _open(result, assignments)
    target = Place.of(output, _storage_options(assignments))
    if not target.name.lower().endswith((".html", ".htm")):
        raise InputError(f"The report's name must end in .html; it is {target.name}.")
    with writing_to(target):
        stored.require_free(target, overwrite)
        target.write(render(stored).encode())
    terminal.print_parts([f"Wrote {target}"])


def invoke(args: list[str]) -> int:
    """Runs one command in this process, and returns its exit status."""
    try:
        app(args, prog_name="kflock")
    except SystemExit as done:
        return int(done.code or 0)
    except KflockError as error:
        print(f"Error: {terminal.harmless(redact(str(error)))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except Interrupted as stop:
        print("Interrupted. Nothing stored is lost, and the same command resumes the job.", file=sys.stderr)
        return stop.acknowledge()
    return 0


def main() -> None:
    """Runs the command that the program was started with, and exits."""
    stop_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # collections during imports, and at exit, take a fifth of a small job's time
    status = invoke(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
