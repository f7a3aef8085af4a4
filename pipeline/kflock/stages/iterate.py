"""The iterate stage: from each restart's first centres to the best one's last."""

from dataclasses import replace

from kflock.algorithms.checkpointing import NO_CHECKPOINTS, Checkpointer
from kflock.algorithms.fit import Fit, Start
from kflock.algorithms.labelling import assess
from kflock.algorithms.lloyd import lloyd, lloyd_needs
from kflock.algorithms.medoids import find_medoids
from kflock.algorithms.minibatch import minibatch, minibatch_needs
from kflock.algorithms.randomness import Use
from kflock.config import ModelSettings
from kflock.engine import Dataset, Input, Needs, Steps, together
from kflock.kernels import Centers
from kflock.progress import SILENT, Concern, Reporter
from kflock.stages.pass_counter import CountingCheckpointer, PassCounter
from kflock.stages.seed import Seeds


def iterate(
    data: Dataset,
    seeds: Seeds,
    model: ModelSettings,
    reporter: Reporter = SILENT,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
) -> Steps[Fit]:
    """Runs Lloyd or mini-batch from every start, and returns the best fit. With `medoids`, its centres are rows."""
    reporter.stage("iterate")
    counter = PassCounter(seeds.passes)
    checkpointer = CountingCheckpointer(checkpointer, counter)
    fitted = data if seeds.sample is None else seeds.sample
    restarts = [
        _run_restart(fitted, start, number, model, reporter.for_restart(number), checkpointer.part(number))
        for number, start in enumerate(seeds.starts)
    ]
    fits = yield from counter.run(together(restarts), seeds.sample)
    fit = min(fits, key=lambda each: each.inertia)
    _warn_of_ending(fit, model, "input" if seeds.sample is None else "sample", reporter)

    if model.medoids:
        medoids = yield from counter.run(find_medoids(fit.centers.values, data.metric, reporter))
        fit = _followed_by(fit, medoids)
    elif seeds.sample is not None and not seeds.are_given:  # numbering the clusters takes the weights of all rows
        on_all_rows = yield from counter.run(assess(fit.centers.values, data.metric))
        fit = _followed_by(fit, on_all_rows)
    return replace(fit, passes=counter.passes)


def iterate_needs(source: Input, model: ModelSettings) -> Needs:
    """Returns the needs of iterating on all these rows."""
    if model.algorithm == "minibatch":
        return minibatch_needs(source, model.k, model.batch_size).side_by_side(model.n_init)
    return lloyd_needs(model.k, model.max_iter).side_by_side(model.n_init)


def _run_restart(
    data: Dataset, start: Start, number: int, model: ModelSettings, reporter: Reporter, checkpointer: Checkpointer
) -> Steps[Fit]:
    if model.max_iter == 0:
        return assess(start.centers, data.metric)
    if model.algorithm == "minibatch":
        key = (model.seed, Use.BATCHES, number)
        return minibatch(data, start, model.batch_size, model.max_iter, model.tol, key, reporter, checkpointer)
    centers = Centers(start.centers)
    return lloyd(centers, data.metric, model.max_iter, model.tol, reporter=reporter, checkpointer=checkpointer)


def _warn_of_ending(fit: Fit, model: ModelSettings, fitted: str, reporter: Reporter) -> None:
    if fit.distinct_rows is not None:
        reporter.warn(
            f"k is {model.k}, but the {fitted} has only {len(fit.distinct_rows)} distinct rows. "
            "The spare centres repeat the first.",
            Concern.CONVERGENCE,
        )
    elif model.max_iter and not fit.converged:
        reporter.warn(f"Stopped at max_iter={model.max_iter}, before converging.", Concern.CONVERGENCE)


def _followed_by(fit: Fit, later: Fit) -> Fit:
    """Returns a later fit's centres and statistics, as the end of the first one's history."""
    return replace(later, history=fit.history + later.history, iterations=fit.iterations, converged=fit.converged)
