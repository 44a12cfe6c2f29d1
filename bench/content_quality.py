"""Measures the accuracy of the photo and text models on a real input: `python -m bench.content_quality --help`."""

from pathlib import Path

import numpy as np
import typer
from scipy import sparse

from hmrec.arrays import Array
from hmrec.candidates import Item2Vec, RareArticles
from hmrec.cli.options import INPUT, OUTPUT, Input, Output
from hmrec.content import DEFAULT_PHOTO_MODEL, DEFAULT_TEXT_MODEL, LOOKS_DIRECTORY
from hmrec.content.backbone import load_resnet
from hmrec.content.detection.annotations import read_annotations
from hmrec.content.detection.crops import crop_boxes, embed_crops
from hmrec.content.looks.garments import MEN, WOMEN
from hmrec.content.looks.training import apply_head
from hmrec.content.weights import BACKBONE_FILE, HEAD_FILE, read_weights
from hmrec.data.article_metadata import GROUP
from hmrec.data.schema import K
from hmrec.data.snapshot import take_snapshot
from hmrec.data.transactions import Transactions
from hmrec.ingest.loading import open_dataset
from hmrec.workflows.looks import fit_and_publish_looks, open_looks_model

_RECALL_LENGTH = 100
_HELD_OUT_DAYS = 7
_QUERY_ARTICLE_COUNT = 2000
_TOP_AND_BOTTOM_LABELS = [0, 1]
_BACKGROUND_WIDTH_FRACTION = 0.7  # of the distance from the photo's left edge to the leftmost box
_CENTRE_INSET = 0.25  # of a box's width and height, on each side
_EXCLUDED_SIMILARITY = -2  # below any cosine similarity

app = typer.Typer()


@app.command("rare")
def measure_rare_recall(
    input_dir: Input = INPUT, output: Output = OUTPUT, horizon: int = 7, periods: int = 2, seeds: int = 3
) -> None:
    """Print the recall@100 of purchases of rare articles that have a photo, with and without content vectors."""
    dataset = open_dataset(input_dir, output)
    variants = {
        "no content": Item2Vec(),
        "photos": Item2Vec(photos=DEFAULT_PHOTO_MODEL),
        "texts": Item2Vec(texts=DEFAULT_TEXT_MODEL),
        "both": Item2Vec(photos=DEFAULT_PHOTO_MODEL, texts=DEFAULT_TEXT_MODEL),
    }
    for name, item2vec in variants.items():
        source = RareArticles(item2vec, photo_only=True)
        results = []
        for periods_ago, seed in np.ndindex(periods, seeds):
            cutoff = dataset.day_count - (periods_ago + 1) * horizon
            dataset_with_unsold = dataset.with_unsold(cutoff)
            snapshot = take_snapshot(dataset_with_unsold, cutoff, horizon, seed)
            purchases = dataset_with_unsold.get_transactions(cutoff, cutoff + horizon)
            purchases = purchases[np.isin(purchases.article, np.flatnonzero(source.compute_pool_mask(snapshot)))]
            customers, articles = np.unique([purchases.customer, purchases.article], axis=1)
            histories = snapshot.histories(customers)
            proposals = source.fit(snapshot)(histories).top(_RECALL_LENGTH)
            results.append([(proposals == articles[:, None]).any(axis=1), histories.lengths > 0])
        is_hit, has_history = np.concatenate(results, axis=1)
        print(
            f"{name}: {is_hit.mean():.4f} of {len(is_hit) // seeds:,} pairs; "
            f"{is_hit[has_history].mean():.4f} of the {has_history.sum() // seeds:,} whose buyer has a history"
        )


@app.command("outfits")
def measure_basket_auc(
    input_dir: Input = INPUT, output: Output = OUTPUT, weights: str = DEFAULT_PHOTO_MODEL, worn: Path | None = None
) -> None:
    """Fit the looks model without the last week, and print the AUC of that week's new top-and-bottom pairs."""
    dataset = open_dataset(input_dir, output)
    cutoff = dataset.day_count - _HELD_OUT_DAYS
    fit_and_publish_looks(take_snapshot(dataset.with_unsold(cutoff), cutoff), output, weights, worn)
    model = open_looks_model(input_dir, output)
    index = model.index
    product_groups = model.article_metadata.column(GROUP).to_numpy()
    tops = np.flatnonzero((product_groups == "Garment Upper body") & index.has_photo)
    bottoms = np.flatnonzero((product_groups == "Garment Lower body") & index.has_photo)

    def find_cooccurrences(transactions: Transactions) -> Array:
        """Return whether a basket in `transactions` contains both articles, [tops, bottoms]."""
        basket_ids = np.unique([transactions.day, transactions.customer], axis=1, return_inverse=True)[1]
        incidence = sparse.csc_array(
            (np.ones(len(transactions)), (basket_ids, transactions.article)),
            shape=(len(transactions), len(product_groups)),
        )
        return (incidence[:, tops].T @ incidence[:, bottoms]).toarray() > 0

    in_training = find_cooccurrences(dataset.get_transactions(0, cutoff))
    in_held_out = find_cooccurrences(dataset.get_transactions(cutoff, dataset.day_count))
    top_indices, bottom_indices = np.nonzero(in_held_out & ~in_training)
    print(_format_auc(index.embeddings[tops[top_indices]], index.embeddings[bottoms[bottom_indices]], bottom_indices))


@app.command("street")
def measure_street_photo_auc(boxes: Path, output: Output = OUTPUT) -> None:
    """Print the fitted looks model's AUC for the top and bottom of each photo annotated in BOXES.

    The photos must not have been in a `--worn` directory. Two crops of a photo share lighting and background, so
    there are two controls: the box centres, with little background, and strips beside the boxes, with only background.
    """
    photos = [photo for photo in read_annotations(boxes) if sorted(photo.labels) == _TOP_AND_BOTTOM_LABELS]
    # [photos, 2, 4]: the left, top, right and bottom edges of both garments
    garment_boxes = np.array([photo.boxes[photo.labels.argsort()] for photo in photos])
    left_edges = garment_boxes[..., 0].min(axis=1, keepdims=True)
    background_boxes = garment_boxes.copy()
    background_boxes[..., 0] = 0
    background_boxes[..., 2] = np.maximum(_BACKGROUND_WIDTH_FRACTION * left_edges, 1)
    opposite_edges = garment_boxes[..., [2, 3, 0, 1]]
    centre_boxes = (1 - _CENTRE_INSET) * garment_boxes + _CENTRE_INSET * opposite_edges
    variants = {"whole boxes": garment_boxes, "box centres": centre_boxes, "background strips": background_boxes}
    backbone = load_resnet(output / LOOKS_DIRECTORY / BACKBONE_FILE)
    for name, box_pairs in variants.items():
        crops = (crop for photo, pair in zip(photos, box_pairs, strict=True) for crop in crop_boxes(photo.path, pair))
        vectors = apply_head(read_weights(output / LOOKS_DIRECTORY / HEAD_FILE), embed_crops(crops, backbone))
        print(f"{name}: {_format_auc(vectors[::2], vectors[1::2], np.arange(len(photos)))}")


def _format_auc(top_vectors: Array, bottom_vectors: Array, bottom_ids: Array) -> str:
    """Format how often a top is more similar to its paired bottom than to a different one. Vectors are [pairs, dim]."""
    similarities = top_vectors @ bottom_vectors.T
    is_negative = bottom_ids[:, None] != bottom_ids
    auc = (similarities.diagonal()[:, None] > similarities)[is_negative].mean()
    return f"AUC {auc:.4f} on {len(top_vectors):,} pairs"


@app.command("suggestions")
def measure_suggestion_errors(input_dir: Input = INPUT, output: Output = OUTPUT) -> None:
    """Print how often the top 12 for 2,000 articles are substitutes, or for the other sex. Needs `hmrec look fit`."""
    index = open_looks_model(input_dir, output).index
    garments = index.garments
    pool = np.flatnonzero(index.has_photo)
    query_articles = np.random.default_rng(0).permutation(pool)[:_QUERY_ARTICLE_COUNT]
    query_column = query_articles[:, None]
    similarities = np.where(
        query_column == pool, _EXCLUDED_SIMILARITY, index.embeddings[query_articles] @ index.embeddings[pool].T
    )
    suggestions_by_method = {
        "random articles": np.random.default_rng(1).choice(pool, (len(query_articles), K)),
        "the network alone": pool[np.argpartition(-similarities, K)[:, :K]],
        "look suggest": index.retrieve_complements(query_articles, K, pool),
    }
    is_gendered = np.isin(garments.wearer, [MEN, WOMEN])
    for name, suggestions in suggestions_by_method.items():
        is_substitute = garments.are_substitutes(query_column, suggestions)
        is_other_sex = (
            garments.have_conflicting_wearers(query_column, suggestions)
            & is_gendered[query_column]
            & is_gendered[suggestions]
        )
        print(f"{name}: {is_substitute.mean():.1%} substitutes, {is_other_sex.mean():.1%} for the other sex")


if __name__ == "__main__":
    app()
