"""Training of a neural ranker."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hmrec.arrays import Array, find_top_k_positive, pad_rows
from hmrec.data.attributes import AttributeUse
from hmrec.features.table import LabelledTable
from hmrec.nn.blocks import BatchShape, compute_batch_shape, iter_training_batches
from hmrec.rankers.negatives import INCLUDE_POSITIVES, sample_candidates
from hmrec.rankers.neural.batches import BatchBuilder
from hmrec.rankers.neural.compiled import get_compiled_network, get_trainer
from hmrec.rankers.neural.inputs import NetworkInputs
from hmrec.rankers.neural.scoring import MODEL_FILE
from hmrec.rankers.neural.settings import NetworkSettings
from hmrec.rankers.ranker import Training, write_training_report
from hmrec.rankers.source_mixture import SourceMixture
from hmrec.rankers.subsampling import subsample_queries
from hmrec.runtime.backend import DEVICE
from hmrec.runtime.progress import logger, show_progress
from hmrec.settings import get_component_name

# isort: split
from hmrec.nn.training import Batch, set_keras_seed

_SCALER_QUERY_COUNT = 1000  # the sample size for the feature scaler's statistics
_LOSS_CURVE_POINT_COUNT = 10
_MIN_VOCABULARY_FREQUENCY = 20  # an article with fewer purchases in the histories is out of vocabulary
_ID_DROPOUT_RATE = 0.3
_MAX_EPOCH_MULTIPLIER = 4  # limits the epochs that `min_steps` adds


def train_network(settings: NetworkSettings, training: Training, model_directory: Path) -> None:
    """Train a network with `settings` on `training`, and save it with its inputs and report in `model_directory`."""
    table = training.all_lists
    rng = np.random.default_rng(training.seed)
    resolved = settings.resolve_defaults(len(table))
    inputs = _fit_inputs(settings, training, resolved["vocabulary"])
    mixture = SourceMixture.fit(table)
    batch_builder = BatchBuilder(training.articles, settings.max_history, inputs)
    sizes = {
        "features": len(table.names),
        "codes": batch_builder.embedding_row_count,
        "relations": len(batch_builder.relation_keys),
        "attributes": max(len(inputs.code_counts), 1),
        "width": resolved["width"],
        "links": len(inputs.pairwise_names),
        "list_layers": settings.list_layers,
        "residual_blocks": settings.residual_blocks,
    }

    epochs, query_weights = _sample_epochs(settings, table.weights, rng)
    sampled_indices = np.concatenate(epochs)
    query_weights = query_weights / query_weights[sampled_indices].mean()
    history_lengths = batch_builder.get_history_lengths(table)
    shape = compute_batch_shape(history_lengths[sampled_indices], resolved["batch_size"])
    step_indices = [
        epoch[batch_slice] for epoch in epochs for batch_slice in iter_training_batches(history_lengths[epoch], shape)
    ]
    step_count = len(step_indices)
    candidate_count = settings.sampled if settings.loss == "softmax" else table.candidates.shape[1]

    with set_keras_seed(training.seed):
        network = settings.create_network(sizes, table.names, training)
        network.scaler.adapt(table.features[rng.permutation(len(table))[:_SCALER_QUERY_COUNT]])
        compiled_network = get_compiled_network(network, settings.precision)
        compiled_network.compute_network.set_weights(network.get_weights())
        trainer = get_trainer(compiled_network, settings.loss, resolved["weight_decay"], resolved["optimizer"])
        batches = _generate_batches(
            table, mixture, query_weights, step_indices, batch_builder, shape, candidate_count, resolved["noise"], rng
        )
        advice = f"Lower {get_component_name(settings)}.learning_rate."
        step_losses = trainer.train(batches, step_count, resolved["learning_rate"], advice)
        losses = np.array(list(show_progress(step_losses, "training", step_count)))
        network.set_weights(compiled_network.compute_network.get_weights())

    network.save(model_directory / MODEL_FILE)
    inputs.save(model_directory)
    mixture.save(model_directory)
    losses *= shape.query_count * step_count / len(sampled_indices)  # each step's mean includes its padding queries
    loss_curve = [float(chunk.mean()) for chunk in np.array_split(losses, min(_LOSS_CURVE_POINT_COUNT, step_count))]
    write_training_report(model_directory, table.names, loss=loss_curve)
    logger.info(
        f"{type(settings).__name__}: {len(epochs)} epochs on {len(epochs[0]):,} queries, on {DEVICE}; "
        f"loss {loss_curve[-1]:.3f}"
    )


def _fit_inputs(settings: NetworkSettings, training: Training, vocabulary_size: int) -> NetworkInputs:
    """Derive the input encoding from `training`, with id embeddings for at most `vocabulary_size` articles."""
    table = training.all_lists
    frequencies = np.bincount(table.histories.article, minlength=1)
    frequent_articles = find_top_k_positive(frequencies + 1 - _MIN_VOCABULARY_FREQUENCY, max(vocabulary_size, 1))
    attribute_codes = training.articles.get_codes_for_use(AttributeUse.EMBEDDING)
    return NetworkInputs(
        # Rounding up to a power of two keeps the sizes, and so the compilation, the same across folds.
        code_counts={name: 1 << int(codes.max()).bit_length() for name, codes in attribute_codes.items()},
        vocabulary=pad_rows(frequent_articles[:vocabulary_size], vocabulary_size, -1).tolist(),
        pairwise_names=table.pairwise_features.names if settings.uses_pairwise_features else (),
    )


def _sample_epochs(settings: NetworkSettings, weights: Array, rng: np.random.Generator) -> tuple[list[Array], Array]:
    """Return the shuffled query indices of each epoch, and `weights` [queries] corrected for the subsampling."""
    resolved = settings.resolve_defaults(len(weights))
    min_query_count = settings.min_steps * resolved["batch_size"]
    epochs: list[Array] = []
    while len(epochs) < _MAX_EPOCH_MULTIPLIER * resolved["epochs"]:
        query_indices, corrected_weights = subsample_queries(weights, resolved["thinning"], rng)
        epochs.append(rng.permutation(query_indices))
        if len(epochs) >= resolved["epochs"] and sum(map(len, epochs)) >= min_query_count:
            break
    return epochs, corrected_weights


def _generate_batches(
    table: LabelledTable,
    mixture: SourceMixture,
    query_weights: Array,
    step_indices: list[Array],
    batch_builder: BatchBuilder,
    shape: BatchShape,
    candidate_count: int,
    noise_std: float,
    rng: np.random.Generator,
) -> Iterator[Batch]:
    """Yield the loss arguments for each array of query indices in `step_indices`, padded to `shape`.

    They are the network's input, the labels and logit offsets [queries, candidate_count], and the weights [queries].
    """
    # An article's features are equal in all queries of a period, so without noise they would identify the article.
    # Each step takes a random window of one noise buffer, which is faster than sampling again.
    noise_length = shape.query_count * len(table.names) * min(candidate_count, table.candidates.shape[1])
    noise_buffer = np.float32(noise_std) * rng.standard_normal(2 * noise_length, dtype=np.float32)
    for query_indices in step_indices:
        step_table = table.take(query_indices)
        labels = table.labels[query_indices]
        indices, logit_offsets = sample_candidates(step_table, labels, candidate_count, rng, INCLUDE_POSITIVES)
        sampled_labels = np.take_along_axis(labels, indices, axis=1).astype(np.float32)
        sampled_table = step_table.take_candidates(indices)
        batch = batch_builder.build_batch(sampled_table, np.arange(len(query_indices)), shape)
        batch_builder.drop_candidate_ids(batch, _ID_DROPOUT_RATE, rng)
        if noise_std:
            start = rng.integers(noise_length)
            batch["noise"] = noise_buffer[start : start + noise_length].reshape(batch["features"].shape)
        targets = sampled_labels, logit_offsets + mixture(sampled_table), query_weights[query_indices]
        yield batch, *(pad_rows(target, shape.query_count) for target in targets)
