"""Dictionary encoding of text columns into distinct texts and one code per row, one batch of rows at a time.

A polars Categorical gives the same result, but its string comparison costs a random memory access per row. With a
million customers, that dominated the time to read the transactions. This encoder compares 128-bit hashes instead.
"""

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.io.raw_table import Column
from hmrec.runtime.jit import compile_kernel

_HASH_SEEDS = (1, 2)  # of the low and the high 64 bits. Texts count as equal if all 128 bits are equal.
# `code_plus_one` is 0 in an empty slot.
_SLOT_DTYPE = np.dtype([("low_hash", "u8"), ("high_hash", "u8"), ("code_plus_one", "u8")])
_INITIAL_SLOT_COUNT = 1 << 10
_GROWTH_FACTOR = 4  # the slot count must remain a power of two
_MIN_SLOTS_PER_TEXT = 2  # keeps the load factor at or below 0.5


def encode_columns(
    frame: pl.LazyFrame, source_names: dict[str, str], optimizations: pl.QueryOptFlags | None = None
) -> dict[str, Column]:
    """Dictionary-encode each column of `frame`, stripping whitespace and replacing empty texts by null.

    Args:
        frame: String columns.
        source_names: The name in the file's header for each column of `frame`.
        optimizations: The polars flags with which `frame` is collected.

    Returns:
        The encoded columns, by their names in `frame`.
    """
    names = frame.collect_schema().names()
    # The NUL prefix avoids a collision with the name of a real column.
    hash_names = [[f"\0{index} {seed}" for seed in _HASH_SEEDS] for index in range(len(names))]
    hash_expressions = [
        pl.nth(index).hash(seed).alias(hash_name)
        for index in range(len(names))
        for seed, hash_name in zip(_HASH_SEEDS, hash_names[index], strict=True)
    ]
    encoders = [_DictionaryEncoder() for _ in names]
    batches = frame.with_columns(hash_expressions).collect_batches(optimizations=optimizations or pl.QueryOptFlags())
    for batch in batches:
        batch_columns = {column.name: column for column in batch.get_columns()}
        for name, (low_name, high_name), encoder in zip(names, hash_names, encoders, strict=True):
            encoder.add_batch(
                batch_columns[name], batch_columns[low_name].to_numpy(), batch_columns[high_name].to_numpy()
            )
    return {
        name: encoder.build_column(source_names[name].strip()) for name, encoder in zip(names, encoders, strict=True)
    }


class _DictionaryEncoder:
    """Assigns codes to the texts of one column by first occurrence, using a hash table with linear probing."""

    def __init__(self) -> None:
        self._slots = np.zeros(_INITIAL_SLOT_COUNT, dtype=_SLOT_DTYPE)
        self._text_count = 0
        self._text_batches = [pl.Series(dtype=pl.String)]
        self._code_batches = [np.empty(0, dtype=np.uint8)]

    def add_batch(self, texts: pl.Series, low_hashes: Array, high_hashes: Array) -> None:
        """Encode the next rows. `texts`, `low_hashes` and `high_hashes` have shape [rows]."""
        codes = np.empty(len(texts), dtype=np.uint32)
        is_new = np.zeros(len(texts), dtype=bool)
        next_row = 0
        while next_row < len(texts):
            if _MIN_SLOTS_PER_TEXT * self._text_count >= len(self._slots):
                self._slots = _rehash_slots(self._slots, np.zeros(_GROWTH_FACTOR * len(self._slots), dtype=_SLOT_DTYPE))
            next_row, self._text_count = _assign_codes(
                self._slots, self._text_count, low_hashes, high_hashes, next_row, codes, is_new
            )
        if is_new.any():
            self._text_batches.append(texts.filter(pl.Series(is_new)).str.strip_chars().replace("", None))
        self._code_batches.append(codes.astype(np.min_scalar_type(self._text_count), copy=False))

    def build_column(self, name: str) -> Column:
        """Return all added rows as a column called `name`. Its texts end with an extra null."""
        texts = pl.concat(self._text_batches, rechunk=True).extend_constant(None, 1)
        return Column(name, texts, np.concatenate(self._code_batches))


@compile_kernel()
def _find_slot(slots: Array, low_hash: np.uint64, high_hash: np.uint64) -> np.uint64:
    """Return the index of the slot that holds both hashes, or of the empty slot in which to insert them."""
    index_mask = np.uint64(len(slots) - 1)
    index = low_hash & index_mask
    while slots[index].code_plus_one and (slots[index].low_hash != low_hash or slots[index].high_hash != high_hash):
        index = (index + np.uint64(1)) & index_mask
    return index


@compile_kernel()
def _assign_codes(
    slots: Array, text_count: int, low_hashes: Array, high_hashes: Array, start_row: int, codes: Array, is_new: Array
) -> tuple[int, int]:
    """Fill `codes` and `is_new` from `start_row` on, stopping early when `slots` is half full.

    Returns the first unprocessed row and the updated `text_count`.
    """
    for row in range(start_row, len(codes)):
        if _MIN_SLOTS_PER_TEXT * text_count >= len(slots):
            return row, text_count
        slot = slots[_find_slot(slots, low_hashes[row], high_hashes[row])]
        if not slot.code_plus_one:
            text_count += 1
            slot.low_hash = low_hashes[row]
            slot.high_hash = high_hashes[row]
            slot.code_plus_one = text_count
            is_new[row] = True
        codes[row] = slot.code_plus_one - 1
    return len(codes), text_count


@compile_kernel()
def _rehash_slots(slots: Array, new_slots: Array) -> Array:
    """Insert the occupied `slots` into the larger, empty table `new_slots`, and return it."""
    for slot in slots:
        if slot.code_plus_one:
            new_slots[_find_slot(new_slots, slot.low_hash, slot.high_hash)] = slot
    return new_slots
