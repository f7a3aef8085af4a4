"""A job: a config, as it is asked for at some time."""

import hashlib
from collections.abc import Generator
from datetime import datetime

from kflock.config import Config
from kflock.config.dates import dated, run_time
from kflock.config.secrets import public
from kflock.progress import Reporter
from kflock.results.store.output import Output
from kflock.results.store.stored import StoredResult
from kflock.sources.files import Files
from kflock.version import __version__

type Stages = Generator[str, None, StoredResult]  # yields the name of each stage, and then does its work


class Job:
    """What a job is asked to do, and whom it tells. It holds nothing that must be closed."""

    def __init__(self, config: Config, reporter: Reporter, moment: datetime | str | None = None) -> None:
        self.template = config  # whose paths may still hold {date}
        self.when = run_time(config, moment)
        self.config = dated(config, self.when)
        self.reporter = reporter
        self.output = Output(self.config.output)

    def digest(self, inputs: list[Files | None], starts: object) -> str:
        """Returns a name that only jobs which do the same work share. `starts` stands for any given centres."""
        settings = public(self.template.model_dump(include={"input", "model", "sweep"}))
        stamps = [files and (str(files.root), files.stamp) for files in inputs]
        return hashlib.sha256(repr([__version__, settings, starts, stamps]).encode()).hexdigest()[:16]
