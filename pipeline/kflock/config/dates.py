"""The dates that paths may hold."""

import re
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from kflock.config.settings import Config
from kflock.errors import InputError

PLACEHOLDER = re.compile(r"\{(date|yesterday|time)\}")
_PATTERNS = {"date": r"\d{4}-\d\d-\d\d", "yesterday": r"\d{4}-\d\d-\d\d", "time": r"\d{8}T\d{6}"}
PATH_KEYS = (("input", "path"), ("model", "init"), ("output", "path"), ("output", "export"))


def run_time(config: Config, moment: datetime | str | None = None) -> datetime:
    """Returns `moment`, or now, in the schedule's time zone. A moment with no zone is taken to be in that one."""
    zone = ZoneInfo(config.schedule.timezone) if config.schedule else UTC
    if isinstance(moment, str):
        try:
            moment = datetime.fromisoformat(moment)
        except ValueError:
            raise InputError(f"The date must look like 2027-01-31 or 2027-01-31T02:00; it is {moment!r}.") from None
    moment = moment or datetime.now(zone)
    if not MINYEAR < moment.year < MAXYEAR:  # the day before, or another zone, would be out of range
        raise InputError(f"The date must be in the years {MINYEAR + 1} to {MAXYEAR - 1}; it is {moment}.")
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def fill(path: str, when: datetime) -> str:
    """Returns a path with the run's time in place of {date}, {yesterday} and {time}."""
    values = {"date": when.date(), "yesterday": when.date() - timedelta(days=1), "time": f"{when:%Y%m%dT%H%M%S}"}
    return PLACEHOLDER.sub(lambda match: str(values[match[1]]), path)


def dated(config: Config, when: datetime) -> Config:
    """Returns a config with the run's time filled into each of its paths."""
    for name, key in PATH_KEYS:
        section = getattr(config, name)
        if path := getattr(section, key):
            config = config.model_copy(update={name: section.model_copy(update={key: fill(path, when)})})
    return config


def dates_in(path: str, template: str) -> tuple[str, ...] | None:
    """What fills the template's placeholders in this path, which sorts by time; None if it does not fit."""
    parts = PLACEHOLDER.split(template)
    pattern = "".join(f"({_PATTERNS[part]})" if place % 2 else re.escape(part) for place, part in enumerate(parts))
    match = re.fullmatch(pattern, path)
    return match.groups() if match else None
