"""The iterate stage: from each restart's first centres to the best one's last."""

from kflock.algorithms.journal import Journal
from kflock.algorithms.labelling import assess
from kflock.algorithms.lloyd import Fit, Lloyd, Start, filled_to
from kflock.algorithms.minibatch import RunningMeans, minibatch
from kflock.algorithms.sampling import Use, total_weight
from kflock.config import ModelSettings
from kflock.engine import Dataset, Steps, together
from kflock.progress import SILENT, Reporter

_MENDING_STEPS = 10


def iterate(
    data: Dataset, starts: list[Start], model: ModelSettings, reporter: Reporter, journal: Journal
) -> Steps[Fit]:
    def lloyd(number: int, start: Start) -> Steps[Fit]:
        run = Lloyd(start.centers, data.metric)
        return run.run(model.max_iter, model.tol, SILENT if number else reporter, journal.part(number))

    def batches(number: int, start: Start) -> Steps[Fit]:
        total, means = (yield from total_weight(data)), RunningMeans(*start, data.metric)
        key, shown = (model.seed, Use.BATCHES, number), SILENT if number else reporter
        course = yield from minibatch(
            data, means, total, model.batch_size, model.max_iter, model.tol, key, shown, journal.part(number)
        )
        fit = yield from assess(means.centers, data.metric)
        for _ in range(_MENDING_STEPS):  # no batch restarts a centre that wins no row
            if fit.weights.all() or fit.distinct:
                break
            fit = yield from Lloyd(filled_to(model.k, fit.centers.values), data.metric).run(max_iter=1, tol=0)
        fit.history, fit.converged = [*course.history, fit.inertia], course.converged or bool(fit.distinct)
        fit.counted = -(-course.rows_seen // len(data))
        return fit

    def as_seeded(number: int, start: Start) -> Steps[Fit]:
        return assess(start.centers, data.metric)

    method = as_seeded if not model.max_iter else batches if model.algorithm == "minibatch" else lloyd
    fits = yield from together([method(number, start) for number, start in enumerate(starts)])
    return min(fits, key=lambda fit: fit.inertia)
