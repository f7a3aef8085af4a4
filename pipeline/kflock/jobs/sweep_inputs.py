"""A sweep's runs in groups, and the inputs that those groups read."""

from collections import defaultdict
from collections.abc import Callable

from kflock.config import Config, InputSettings
from kflock.config.dates import dated
from kflock.config.loading import sweep_runs
from kflock.config.secrets import public
from kflock.config.settings import PREVIOUS
from kflock.errors import AccessError, InputError
from kflock.jobs.earlier import named_result, stamp_of_start
from kflock.jobs.job import Job
from kflock.results.model import Model
from kflock.results.ranking import SweepRun
from kflock.sources.files import Files, locate
from kflock.stages.load import LoadedInput

_LOCATING = {"path", "storage_options", "array"}  # the settings that decide which files are read


def _key(settings: InputSettings, fields: set[str] | None = None) -> str:
    """Returns equal text for equal settings. Their repr leaves out storage_options, which may lead to other rows."""
    return repr(settings.model_dump(include=fields))


def group_runs(job: Job) -> list[list[SweepRun]]:
    """Returns the sweep's runs, in groups that have one input, preparation and metric and so can share passes."""
    members = defaultdict(list)
    for number, (settings, config) in enumerate(sweep_runs(job.template)):
        if config.model.init == PREVIOUS:
            raise InputError("A sweep compares fresh fits, so model.init cannot be previous.")
        members[_key(config.input), config.model.metric].append((number, public(settings), dated(config, job.when)))
    return [[SweepRun(*run, group) for run in runs] for group, runs in enumerate(members.values())]


def earlier_model(config: Config) -> Model | None:
    """Returns the stored model that a run's `init` names, if it names one."""
    result = named_result(config)
    return result.model() if result else None


class SweepInputs:
    """The files that a sweep reads. One that cannot be found fails only its own runs, when their turn comes."""

    def __init__(self, groups: list[list[SweepRun]]) -> None:
        self._located: dict[str, Files | InputError | None] = {}
        self._loaded: dict[str, LoadedInput] = {}
        for runs in groups:
            settings = runs[0].config.input
            if (key := _key(settings, _LOCATING)) not in self._located:
                self._located[key] = _try_to_locate(settings)
        self.files = [files for files in self._located.values() if not isinstance(files, InputError)]
        config_by_init = {run.config.model.init: run.config for runs in groups for run in runs}
        self.starts = [_try_to_stamp_start(config) for config in config_by_init.values()]

    def loaded(self, config: Config, load: Callable[..., LoadedInput]) -> LoadedInput:
        """Returns a run's input. It calls `load` only once for the same settings."""
        files = self._located[_key(config.input, _LOCATING)]
        if isinstance(files, InputError):
            raise files
        if (key := _key(config.input)) not in self._loaded:
            self._loaded[key] = load(config, files, None)
        return self._loaded[key]


def _try_to_locate(settings: InputSettings) -> Files | InputError | None:
    try:
        return locate(settings)
    except AccessError:
        raise
    except InputError as error:
        return error


def _try_to_stamp_start(config: Config) -> str | None:
    try:
        return stamp_of_start(config, earlier_model(config))
    except InputError:
        return None
