"""A whole fit: what it asks of the rows and the memory, and its stages one after another."""

from dataclasses import replace

from kflock.algorithms.checkpointing import NO_CHECKPOINTS, Checkpointer
from kflock.algorithms.labelling import Sink, labelling_needs
from kflock.arrays import Floats
from kflock.config import ModelSettings
from kflock.config.settings import SEEDINGS
from kflock.engine import Dataset, Input, Needs, Steps
from kflock.errors import InputError
from kflock.progress import SILENT, Reporter
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.given_centers import prepare_given
from kflock.stages.iterate import iterate, iterate_needs
from kflock.stages.label import Labelled, label
from kflock.stages.predict import predict
from kflock.stages.seed import sample_rows, seed, seed_needs

_TYPICAL_SEARCHES = 20  # most fits converge by then, whatever max_iter allows
_FIRST_AND_LAST_SEARCH = 2  # to sum the clusters or draw a sample, and to label


def fit_clusters(
    data: Dataset,
    model: ModelSettings,
    preparation: Preparation,
    given: Floats | None = None,
    reporter: Reporter = SILENT,
    checkpointer: Checkpointer = NO_CHECKPOINTS,
    sink: Sink | None = None,
) -> Steps[Labelled]:
    """Seeds, iterates and labels. `given` are the centres that `model.init` names, in the input's units."""
    if given is not None and asks_only_for_labels(model):
        return (yield from predict(data, given, model.k, preparation, reporter, sink))
    prepared = None if given is None else prepare_given(given, model.k, data, preparation)
    seeds = yield from seed(data, model, prepared, reporter, checkpointer)
    fit = yield from iterate(data, seeds, model, reporter, checkpointer)
    return (yield from label(data, fit, model.k, seeds.are_given, preparation, reporter, sink))


def asks_only_for_labels(model: ModelSettings) -> bool:
    """Says whether these settings give centres and let none of them move, a user's way to ask for `predict`."""
    return model.init not in SEEDINGS and model.max_iter == 0 and not model.medoids


def fit_needs(source: Input, model: ModelSettings) -> Needs:
    """Adds up the needs of a fit's stages."""
    if asks_only_for_labels(model):
        return labelling_needs(model.k)
    needs = seed_needs(source, model).then(iterate_needs(source, model))
    needs = replace(needs, held_rows=min(needs.held_rows, source.shape[0]))
    if rows := sample_rows(source, model):
        needs = needs.on_sample(rows)
    return replace(needs, searches=min(needs.searches, _TYPICAL_SEARCHES) + _FIRST_AND_LAST_SEARCH)


def require_rows(source: Input, model: ModelSettings) -> None:
    """Refuses to fit more centres than there are rows."""
    if source.shape[0] < model.k:
        raise InputError(
            f"k is {model.k}, but the input has only {source.shape[0]} rows (n_samples={source.shape[0]}). Lower k."
        )
    if model.sample and model.sample < model.k:
        raise InputError(f"sample is {model.sample} rows, fewer than k, {model.k}. Raise sample.")
