"""The errors that users see."""


class KflockError(Exception):
    """A failure whose message says all there is to say, so the command line shows no traceback."""


class InputError(KflockError, ValueError):
    """Bad data or settings. Trying again cannot help."""


class AccessError(InputError):
    """A file or a worker cannot be used as it is set up. That proves nothing about the data, and it may pass."""


class RunError(KflockError, OSError):
    """The machine, the cluster or the storage failed. The same job may succeed later."""


class ChangedInputError(RunError):
    """The input was rewritten during the run, so the work so far may rest on a mix of two versions."""
