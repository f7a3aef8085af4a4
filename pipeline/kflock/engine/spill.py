"""Local disk for rows that are slow to read again and do not fit in memory."""

import shutil
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from kflock.arrays import Matrix, is_sparse, size_of
from kflock.resources import private_folder

_DISK_KEPT_FREE = 2_000_000_000


class Scratch:
    """A private folder that goes when this does or, after a kill, when the next run starts."""

    def __init__(self) -> None:
        from distributed.diskutils import WorkSpace

        folder = WorkSpace(str(private_folder())).new_work_dir(prefix="spill-")  # also removes those whose owner died
        self.path = Path(folder.dir_path)
        self.close = weakref.finalize(self, folder.release)


def remove_abandoned() -> None:
    with suppress(OSError):  # a run that needs no temporary folder may do without one
        if any(private_folder().glob("spill-*")):
            Scratch().close()


class Spill:
    """Blocks by number. It is only a cache: a block that cannot be written is read from its source again."""

    def __init__(self) -> None:
        self._scratch = Scratch()
        self._sparse: dict[int, bool] = {}

    def __contains__(self, index: int) -> bool:
        return index in self._sparse

    def put(self, index: int, values: Matrix, weights: Any) -> None:
        path = self._scratch.path / str(index)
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
        path = self._scratch.path / str(index)
        weights = np.load(f"{path}-weights.npy") if Path(f"{path}-weights.npy").exists() else None
        if self._sparse[index]:
            import scipy.sparse

            return scipy.sparse.load_npz(f"{path}.npz"), weights
        return np.load(f"{path}.npy", mmap_mode="r"), weights

    def close(self) -> None:
        self._scratch.close()
