"""Embeds the photos and descriptions of the catalog (all of articles.csv) with pretrained models, cached in chunks."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import xxhash

from hmrec.arrays import Array
from hmrec.cache.keys import compute_digest
from hmrec.content.text_model import ONNX_FILE, load_text_model, resolve_text_model_directory
from hmrec.content.weights import resolve_backbone_path
from hmrec.data.article_metadata import DESCRIPTION, ArticleMetadata
from hmrec.data.photos import report_skipped_photos
from hmrec.data.snapshot import Snapshot
from hmrec.io.checksums import compute_checksum
from hmrec.runtime.device import get_device
from hmrec.runtime.progress import profile_stage, show_progress

_MEAN_CHUNK_SIZE = 1024
_TEXT_BATCH_SIZE = 16
_CACHE_FILE = "vectors.npy"


def get_photo_stamp(article_metadata: ArticleMetadata, model_name: str) -> str:
    """Return a digest that changes whenever the photo vectors of `article_metadata` under `model_name` would."""
    catalog = article_metadata.listing
    weights_checksum = compute_checksum(resolve_backbone_path(model_name))
    id_hashes = _hash_strings(catalog.ids.to_list())
    return compute_digest((get_photo_vectors, get_device(), weights_checksum, id_hashes, catalog.photo_stamps))


def get_text_stamp(article_metadata: ArticleMetadata, model_name: str) -> str:
    """Return a digest that changes whenever the text vectors of `article_metadata` under `model_name` would."""
    weights_checksum = compute_checksum(resolve_text_model_directory(model_name) / ONNX_FILE)
    text_hashes = _hash_strings(article_metadata.listing.column(DESCRIPTION).to_list())
    return compute_digest((embed_catalog_texts, weights_checksum, text_hashes))


def get_photo_vectors(snapshot: Snapshot, model_name: str, required: bool = False) -> Array:
    """Return the rows [articles, width] of `embed_catalog_photos` for the articles of `snapshot`, in its order."""
    return snapshot.listed.gather_from_listing(embed_catalog_photos(snapshot, model_name, required), np.nan)


def embed_catalog_photos(snapshot: Snapshot, model_name: str, required: bool = False) -> Array:
    """Embed the photo of each catalog article of `snapshot` with the ResNet `model_name`.

    If `required` is true, a catalog without any readable photo raises a UserError.

    Returns:
        Vectors [catalog articles, width] in float16, with NaN where the photo is missing or corrupt.
    """
    catalog = snapshot.listed.listing
    backbone_path = resolve_backbone_path(model_name)
    file_sizes = catalog.photo_stamps[:, 0]
    articles_with_file = np.flatnonzero(file_sizes)

    @cache
    def load_predictor() -> Callable[[Sequence[Path]], Iterator[Array]]:
        # Imported on demand: TensorFlow is not needed if every chunk is cached.
        from hmrec.content.backbone import create_photo_predictor, load_resnet

        return create_photo_predictor(load_resnet(backbone_path))

    def embed_chunk(item_indices: Array) -> Array:
        predict = load_predictor()
        return np.array(list(predict([catalog.photos[article] for article in articles_with_file[item_indices]])))

    id_hashes = _hash_strings(catalog.ids.gather(articles_with_file).to_list())
    item_keys = np.column_stack([id_hashes, catalog.photo_stamps[articles_with_file]])
    model_key = compute_checksum(backbone_path), get_device()
    file_vectors = _embed_in_cached_chunks(snapshot, "photos", model_key, item_keys, embed_chunk)
    vectors = np.full((len(catalog.ids), file_vectors.shape[1]), np.nan, dtype=np.float16)
    vectors[articles_with_file] = file_vectors
    report_skipped_photos(~np.isnan(vectors[:, 0]), required)
    return vectors


def embed_catalog_texts(snapshot: Snapshot, model_name: str) -> Array:
    """Embed the description of each catalog article of `snapshot` with `model_name`, each distinct text only once.

    Returns:
        Vectors [catalog articles, width] in float16, with NaN where there is no description.
    """
    model_directory = resolve_text_model_directory(model_name)
    texts = snapshot.listed.listing.column(DESCRIPTION).to_list()
    # Sorted by length, so that a batch needs little padding.
    unique_texts = sorted(set(texts) - {""}, key=lambda text: (len(text), text))

    def embed_chunk(item_indices: Array) -> Array:
        chunk_texts = [unique_texts[index] for index in item_indices]
        return np.array(list(load_text_model(model_directory).embed(chunk_texts, batch_size=_TEXT_BATCH_SIZE)))

    model_key = compute_checksum(model_directory / ONNX_FILE)
    item_keys = _hash_strings(unique_texts)[:, None]
    unique_vectors = _embed_in_cached_chunks(snapshot, "texts", model_key, item_keys, embed_chunk)
    row_by_text = {text: row for row, text in enumerate(unique_texts)}
    rows = [row_by_text.get(text, -1) for text in texts]  # -1 selects the appended row of NaN
    return np.pad(unique_vectors, [(0, 1), (0, 0)], constant_values=np.nan)[rows]


def _embed_in_cached_chunks(
    snapshot: Snapshot, modality: str, model_key: object, item_keys: Array, embed_chunk: Callable[[Array], Array]
) -> Array:
    """Return the vectors [items, width] of all items, and compute only the chunks that are not cached.

    Chunk boundaries depend on the items' hashes and not on their indices, so a new or changed item invalidates one
    chunk only. A killed run resumes at the first missing chunk.

    Args:
        snapshot: Provides the cache.
        modality: "photos" or "texts". It names the cache stage and the profiled stage.
        model_key: The cache key of the model.
        item_keys: [items, key columns], the cache key of each item. Column 0 is a hash of its id or text.
        embed_chunk: Maps item indices [chunk items] to vectors [chunk items, width].
    """

    def build_entry(item_indices: Array, entry_directory: Path) -> None:
        np.save(entry_directory / _CACHE_FILE, embed_chunk(item_indices).astype(np.float16))

    chunk_starts = np.flatnonzero(item_keys[:, 0] % _MEAN_CHUNK_SIZE == 0)
    chunks = [chunk for chunk in np.split(np.arange(len(item_keys)), chunk_starts) if len(chunk)]
    entry_directories = []
    with profile_stage(f"embed {modality}"):
        for chunk in show_progress(chunks, f"{modality}, in chunks of about {_MEAN_CHUNK_SIZE:,}"):
            cache_key = _embed_in_cached_chunks, model_key, item_keys[chunk]
            entry_directory = snapshot.store.cache.get_or_build(modality, cache_key, partial(build_entry, chunk))
            entry_directories.append(entry_directory)
    if not entry_directories:
        return np.empty((0, 1), np.float16)
    return np.concatenate([np.load(directory / _CACHE_FILE) for directory in entry_directories])


def _hash_strings(strings: list[str]) -> Array:
    """Return a non-negative int64 hash of each of `strings`."""
    return np.array([xxhash.xxh3_64_intdigest(string.encode()) >> 1 for string in strings], dtype=np.int64)
