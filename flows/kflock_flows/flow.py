"""The Prefect flow: each stage of a job is a task."""

import json
import os
import re
import time
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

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
from kflock.progress import SILENT, Concern, Reporter
from kflock.results.describe import description
from kflock.results.stored import Result
from kflock.stages.attempts import Attempts
from kflock.stages.launch import make_job

PRIVATE_OVERRIDES = "KFLOCK_PRIVATE_OVERRIDES"  # as JSON: Prefect would store them in clear as parameters
ONLOOKER = ContextVar("onlooker", default=SILENT)  # also hears of the run's progress
RESULTS = ContextVar[list[Result]]("results")  # also gets the result, whose path alone may lack credentials
_RETRY_DELAYS = [2.0, 20.0]
_UPDATE_SECONDS, _TABLE_ROWS = 5, 200
_PERCENTS = {"seed": (10, 40), "iterate": (40, 90), "sweep": (10, 90)}


class _PrefectReporter(Reporter):
    def __init__(self) -> None:
        self._onlooker, self._stage, self._bar = ONLOOKER.get(), "", create_progress_artifact(0, description="load")
        self._updated = time.monotonic()

    def show(self, percent: float, words: str) -> None:
        update_progress_artifact(self._bar, percent, description=words)  # type: ignore[arg-type]
        self._updated = time.monotonic()

    def stage(self, name: str) -> None:
        self._stage = name
        self._onlooker.stage(name)

    def step(self, number: int, limit: int, inertia: float) -> None:
        self._onlooker.step(number, limit, inertia)
        if time.monotonic() - self._updated > _UPDATE_SECONDS:  # each update waits for the API
            first, last = _PERCENTS[self._stage]
            self.show(
                first + (last - first) * number / max(limit, 1), f"{self._stage}: step {number}, inertia {inertia:.6g}"
            )

    def note(self, message: str) -> None:
        self._onlooker.note(message)
        get_run_logger().info("%s", redact(message))

    def warn(self, message: str, concern: Concern) -> None:
        self._onlooker.warn(message, concern)
        get_run_logger().warning("%s", redact(message))


def _without_credentials(work: Callable[[], Any]) -> Any:
    """Prefect stores a failure's whole chain of exceptions, so it gets one that has no chain."""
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
    """Prefect shows artifacts as Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", r"\\\g<0>", " ".join(text.split()))


def _leave_artifacts(result: Result) -> None:
    parts = description(result, _TABLE_ROWS)
    lines = [_plain_text(part) for part in (*parts, f"Stored in {result.place}") if isinstance(part, str)]
    create_markdown_artifact("\n\n".join(lines), key="kflock-summary", description="Summary")
    for heads, rows in (part for part in parts if not isinstance(part, str)):
        table = [dict(zip(heads, map(_plain_text, row), strict=True)) for row in rows]
        create_table_artifact(table, key=f"kflock-{heads[0]}s", description=f"One line for each {heads[0]}")


def _run(config: str, overrides: dict[str, Any], date: str | None) -> str:
    if public(overrides) != overrides:
        raise InputError(
            "Prefect stores a run's overrides in clear. Put credentials in the config file or the environment."
        )
    settings = load_config(config, json.loads(os.environ.get(PRIVATE_OVERRIDES, "{}")) | overrides)
    reporter = _PrefectReporter()
    when = date or flow_run.scheduled_start_time
    with Attempts(lambda: make_job(settings, reporter, when)) as job:
        for name, run in job.stages():

            @task(
                name=name,
                cache_policy=NO_CACHE,
                persist_result=False,
                retries=len(_RETRY_DELAYS),
                retry_delay_seconds=_RETRY_DELAYS,
                retry_condition_fn=_may_succeed_later,
            )
            def stage() -> None:
                _without_credentials(run)  # noqa: B023 - it is called before the loop goes on

            stage()
        result = job.result()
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
