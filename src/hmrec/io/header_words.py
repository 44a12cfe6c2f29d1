"""Splits a column name into words, for the heuristics that classify columns by name."""

import re


def split_words(column_name: str) -> list[str]:
    """Return the lower-case words of `column_name`: QtyOnHand, qty_on_hand and "Qty on hand" give the same three."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column_name).lower())
