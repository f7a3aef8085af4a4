"""The errors that users see."""


class KflockError(Exception):
    """A failure whose message says all there is to say, so the command line shows no traceback."""


class InputError(KflockError, ValueError):
    """Bad data or settings. Trying again cannot help."""


class RunError(KflockError, OSError):
    """The machine, the cluster or the storage failed. The same job may succeed later."""
