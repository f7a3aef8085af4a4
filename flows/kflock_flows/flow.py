"""The Prefect flow: each stage of a job is a task."""

import json
import os
import re
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, override

from prefect import flow, get_run_logger, task
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from kflock.config.loading import load_config
from kflock.config.secrets import public, redact
from kflock.errors import InputError, KflockError, RunError
from kflock.jobs.attempts import run_job
from kflock.jobs.job import Job
from kflock.progress import SILENT, Concern, Reporter
from kflock.results.report.describe import description
from kflock.results.store.stored import StoredResult

PRIVATE_OVERRIDES = "KFLOCK_PRIVATE_OVERRIDES"  # as JSON: Prefect would store them in clear as parameters
ONLOOKER = ContextVar("onlooker", default=SILENT)  # also hears of the run's progress
RESULTS = ContextVar[list[StoredResult]]("results")  # also gets the result, whose path alone may lack credentials
_RETRY_DELAYS = [2.0, 20.0]  # seconds: for a hiccup, and then for a restart
_UPDATE_SECONDS = 5  # between updates of the bar, each of which waits for the API
_TABLE_ROWS = 200  # as many as anyone reads in an artifact
# The part of the bar that each stage fills.
_PERCENTS = {"seed": (10, 40), "iterate": (40, 90), "sweep": (10, 90)}


class _PrefectReporter(Reporter):
    """Shows a run's progress in Prefect, and passes it on to the onlooker."""

    def __init__(self) -> None:
        self._onlooker = ONLOOKER.get()
        self._stage = ""
        self._bar = create_progress_artifact(0, description="load")
        self._updated = time.monotonic()

    def show(self, percent: float, words: str) -> None:
        """Updates the progress bar."""
        update_progress_artifact(self._bar, percent, description=words)  # type: ignore[arg-type]
        self._updated = time.monotonic()

    @override
    def stage(self, name: str) -> None:
        self._stage = name
        self._onlooker.stage(name)

    @override
    def step(self, number: int, limit: int, inertia: float) -> None:
        self._onlooker.step(number, limit, inertia)
        if time.monotonic() - self._updated > _UPDATE_SECONDS:
            first, last = _PERCENTS[self._stage]
            self.show(
                first + (last - first) * number / max(limit, 1), f"{self._stage}: step {number}, inertia {inertia:.6g}"
            )

    @override
    def note(self, message: str) -> None:
        self._onlooker.note(message)
        get_run_logger().info("%s", redact(message))

    @override
    def warn(self, message: str, concern: Concern) -> None:
        self._onlooker.warn(message, concern)
        get_run_logger().warning("%s", redact(message))


def _without_credentials(work: Callable[[], Any]) -> Any:
    """Does some work, and raises any failure without its chain of exceptions, which Prefect would store."""
    try:
        return work()
    except KflockError as error:
        failure: Exception = type(error)(redact(str(error)))
    except Exception:
        failure = RuntimeError(redact(traceback.format_exc()))
    raise failure


def _may_succeed_later(task: Any, run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), RunError)


def _plain_text(text: str) -> str:
    """Escapes text for an artifact, which Prefect shows as Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", " ".join(text.split()))


def _leave_artifacts(result: StoredResult) -> None:
    parts = description(result, _TABLE_ROWS)
    lines = [_plain_text(part) for part in (*parts, f"Stored in {result.place}") if isinstance(part, str)]
    create_markdown_artifact("\n\n".join(lines), key="kflock-summary", description="Summary")
    for heads, rows in (part for part in parts if not isinstance(part, str)):
        table = [dict(zip(heads, map(_plain_text, row), strict=True)) for row in rows]
        create_table_artifact(table, key=f"kflock-{heads[0]}s", description=f"One line for each {heads[0]}")


def _run_as_task(name: str, work: Callable[[], None]) -> None:
    """Runs one stage as a Prefect task, which is tried again after a failure that may pass."""

    @task(
        name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_DELAYS),
        retry_delay_seconds=_RETRY_DELAYS,
        retry_condition_fn=_may_succeed_later,
    )
    def stage() -> None:
        _without_credentials(work)

    stage()


def _run(config: str, overrides: dict[str, Any], date: str | None) -> str:
    if public(overrides) != overrides:
        raise InputError(
            "Prefect stores a run's overrides in clear. Put credentials in the config file or the environment."
        )
    settings = load_config(config, json.loads(os.environ.get(PRIVATE_OVERRIDES, "{}")) | overrides)
    reporter = _PrefectReporter()
    when = date or flow_run.scheduled_start_time
    result = run_job(Job(settings, reporter, when), run_stage=_run_as_task)
    reporter.show(100, "done")
    _leave_artifacts(result)
    RESULTS.get([]).append(result)
    return str(result.place)


@flow(name="kflock", persist_result=False)
def cluster(config: str, overrides: dict[str, Any] | None = None, date: str | None = None) -> str:
    """Run a kflock config, and return where the result is stored.

    Args:
        config: The path of a YAML file.
        overrides: Settings for this run alone, such as {"model.k": 12}.
        date: Run as if scheduled then, such as 2027-01-31.
    """
    place: str = _without_credentials(lambda: _run(config, overrides or {}, date))
    return place
