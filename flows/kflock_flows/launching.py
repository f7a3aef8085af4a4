"""Starts the flow from the command line: once, or on its schedule."""

import asyncio
import hashlib
import json
import logging
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from kflock.config import Config
from kflock.config.dates import fill, run_time
from kflock.config.loading import load_config
from kflock.config.secrets import public
from kflock.config.settings import ScheduleSettings
from kflock.errors import InputError, RunError
from kflock.progress import Reporter
from kflock.resources import private_folder
from kflock.results.store.stored import StoredResult

_NO_USAGE_DATA = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_USUAL_PORT = 4200  # Prefect's
_SERVER_START_SECONDS = 120  # ten times the usual, for a busy machine
_CHECKED_RUNS = 500  # of a schedule, for two with one output: over a year of nights


def _give_prefect_a_home() -> None:
    """In a container, a user may have no home folder, or one that cannot be written to."""
    try:
        home = Path.home()
    except RuntimeError:
        home = private_folder()
        os.environ["HOME"] = str(home)  # Prefect asks for it on import, whatever PREFECT_HOME says
    if "PREFECT_HOME" not in os.environ and not os.access(home, os.W_OK) and not (home / ".prefect").is_dir():
        os.environ["PREFECT_HOME"] = str(private_folder() / ".prefect")


def _parameters(config: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """The flow's parameters. Overrides that hold credentials go by way of the environment instead."""
    from kflock_flows.flow import PRIVATE_OVERRIDES

    private = {key: value for key, value in overrides.items() if public({key: value}) != {key: value}}
    os.environ[PRIVATE_OVERRIDES] = json.dumps(private)
    return {
        "config": str(Path(config).absolute()),
        "overrides": {key: overrides[key] for key in overrides if key not in private},
    }


def _configured_api() -> str | None:
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def _require_api(url: str) -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if error := client.api_healthcheck():
            raise RunError(f"The Prefect API at {url} does not answer ({error}). Start it, or unset PREFECT_API_URL.")


def run_flow(config: str, overrides: dict[str, Any], date: str | None, reporter: Reporter) -> StoredResult:
    """Runs the flow once, on the configured API or else an embedded one, and returns its result."""
    run_time(load_config(config, overrides), date)
    _give_prefect_a_home()
    # The embedded server's log is of no use here, and at shutdown it holds tracebacks of its own cancelled work.
    os.environ.update(
        _NO_USAGE_DATA
        | {
            "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
            "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": str(_SERVER_START_SECONDS),
        }
    )
    from kflock_flows.flow import ONLOOKER, RESULTS, cluster

    # The reporter and the final error say it all; the API still gets every line.
    for handler in logging.getLogger().handlers:
        handler.setLevel(logging.CRITICAL + 1)
    if url := _configured_api():
        _require_api(url)
    ONLOOKER.set(reporter)
    results: list[StoredResult] = []
    RESULTS.set(results)
    cluster(**_parameters(config, overrides), date=date)
    return results[0]


def _next_runs(schedule: ScheduleSettings, start: datetime) -> list[datetime]:
    """The times at which Prefect would run the schedule. Other readers of cron differ, as over a sixth field."""
    from prefect.server.schemas.schedules import CronSchedule

    try:
        times = asyncio.run(
            CronSchedule(cron=schedule.cron, timezone=schedule.timezone).get_dates(_CHECKED_RUNS, start)
        )
    except ValueError:
        times = []
    if not times:
        raise InputError(
            f"schedule.cron, {schedule.cron!r}, is not a cron expression that ever comes due. 0 2 * * * is 02:00 daily."
        )
    return [when.astimezone(start.tzinfo) for when in times]


def _require_repeatable(config: Config, times: list[datetime]) -> None:
    """Refuses a schedule under which a run would find its output taken by an earlier one."""
    for key, path in (("path", config.output.path), ("export", config.output.export)):
        if path and not config.output.overwrite and len({fill(path, when) for when in times}) < len(times):
            raise InputError(
                f"A later run would fail, because output.{key} would exist already. "
                "Put {date} in it ({time} for several runs a day), or set output.overwrite: true."
            )


def _free_port() -> int:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", _USUAL_PORT))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def own_server() -> Iterator[str]:
    """Starts a Prefect server on loopback, and gives its API's address. Schedules never fire on the embedded one."""
    import httpx

    port = _free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | _NO_USAGE_DATA | {"PREFECT_API_URL": url}
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True
    ) as server:
        try:
            deadline = time.monotonic() + _SERVER_START_SECONDS
            while True:
                with suppress(httpx.HTTPError):
                    httpx.get(f"{url}/health", trust_env=False).raise_for_status()
                    break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RunError("The Prefect server did not start. Try `prefect server start` to see why.")
                time.sleep(0.3)
            yield url
        finally:
            server.terminate()


def _deployment_name(config: Path) -> str:
    """The file's name, unless another file has it: Prefect would replace that one's schedule."""
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    name = re.sub(r"[^\w.-]+", "-", config.stem)
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        if client.read_deployment_by_name(f"kflock/{name}").parameters.get("config") != str(config):
            return f"{name}-{hashlib.sha256(os.fsencode(config)).hexdigest()[:6]}"
    return name


def serve_flow(config: str, overrides: dict[str, Any]) -> None:
    """Runs the flow on the config's schedule, until it is stopped."""
    os.environ.update(_NO_USAGE_DATA)
    _give_prefect_a_home()
    settings = load_config(config, overrides)
    if not settings.schedule:
        raise InputError('serve needs a schedule in the config, such as schedule: {cron: "0 2 * * *", timezone: UTC}.')
    times = _next_runs(settings.schedule, run_time(settings))
    _require_repeatable(settings, times)
    print(f"The next runs are at {', '.join(map(str, times[:3]))}.", file=sys.stderr)
    from prefect.schedules import Cron
    from prefect.settings import PREFECT_API_URL, temporary_settings
    from prefect.types.entrypoint import EntrypointType

    from kflock_flows.flow import cluster

    with ExitStack() as stack:
        if url := _configured_api():
            _require_api(url)
        else:
            os.environ["PREFECT_API_URL"] = url = stack.enter_context(own_server())
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            print(f"Prefect is at {url.removesuffix('/api')}", flush=True)
        cluster.serve(
            _deployment_name(Path(config).absolute()),
            schedule=Cron(settings.schedule.cron, timezone=settings.schedule.timezone),
            parameters=_parameters(config, overrides),
            limit=1,
            global_limit=1,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
