"""Local disk for rows that are slow to read again and do not fit in memory."""

import shutil
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse, size_of
from kflock.resources import private_folder

_DISK_KEPT_FREE = 2_000_000_000  # bytes, so that the result and other programs still have room


class TemporaryFolder:
    """A private folder that goes when this is closed or dropped or, after a kill, when the next run starts."""

    def __init__(self) -> None:
        from distributed.diskutils import WorkSpace

        folder = WorkSpace(str(private_folder())).new_work_dir(prefix="spill-")  # also removes those whose owner died
        self.path = Path(folder.dir_path)
        self.close = weakref.finalize(self, folder.release)


def remove_abandoned() -> None:
    """Removes the temporary folders of runs that were killed."""
    with suppress(OSError):  # a run that needs no temporary folder may do without one
        if any(private_folder().glob("spill-*")):
            TemporaryFolder().close()


class Spill:
    """Blocks on the local disk, by number. One that cannot be written is read from its source again."""

    def __init__(self) -> None:
        self._folder = TemporaryFolder()
        self._sparse: dict[int, bool] = {}

    def __contains__(self, index: int) -> bool:
        return index in self._sparse

    def put(self, index: int, values: Matrix, weights: Any) -> None:
        """Writes a block, if the disk has room."""
        path = self._folder.path / str(index)
        try:
            if shutil.disk_usage(path.parent).free - size_of(values) < _DISK_KEPT_FREE:
                return
            if is_sparse(values):
                import scipy.sparse

                scipy.sparse.save_npz(path, values, compressed=False)
            else:
                np.save(path, values)
            if weights is not None:
                np.save(f"{path}-weights", weights)
        except OSError:
            return
        self._sparse[index] = is_sparse(values)

    def get(self, index: int) -> tuple[Matrix, Any]:
        """Returns a block's values and weights."""
        path = self._folder.path / str(index)
        weights = np.load(f"{path}-weights.npy") if Path(f"{path}-weights.npy").exists() else None
        if self._sparse[index]:
            import scipy.sparse

            return scipy.sparse.load_npz(f"{path}.npz"), weights
        return np.load(f"{path}.npy", mmap_mode="r"), weights

    def close(self) -> None:
        """Removes the files."""
        self._folder.close()
