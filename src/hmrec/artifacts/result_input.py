"""Opens an input in the way that the format of a stored result read it."""

from pathlib import Path

from hmrec.artifacts.migrations import OLD_RESULT_CLASSES
from hmrec.data.dataset import Dataset
from hmrec.ingest.loading import load_dataset, open_dataset


def open_dataset_for_format(input_directory: Path, output_directory: Path, result_format: int) -> Dataset:
    """Return the dataset in `input_directory`, without its events if the fingerprints of `result_format` omit them."""
    dataset = open_dataset(input_directory, output_directory)
    if dataset.events and result_format in OLD_RESULT_CLASSES:
        return load_dataset(input_directory, dataset.cache, keep_events=False)
    return dataset
