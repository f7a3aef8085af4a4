"""The version of kflock, which the package's metadata also reads."""

__version__ = "0.2.0"
