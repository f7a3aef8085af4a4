"""Settings: what they may be, how they are read, and what of them is secret."""

from kflock.config.settings import (
    ComputeSettings,
    Config,
    InputSettings,
    ModelSettings,
    OutputSettings,
    ScheduleSettings,
    validate,
)

__all__ = [
    "ComputeSettings",
    "Config",
    "InputSettings",
    "ModelSettings",
    "OutputSettings",
    "ScheduleSettings",
    "validate",
]
