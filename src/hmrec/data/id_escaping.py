"""Reversible spellings of ids: "A 1" is A%201 in a submission's list, and +4670 is '+4670 in a CSV table."""

from urllib.parse import quote

import polars as pl

_WHITESPACE = filter(str.isspace, map(chr, range(0x3001)))  # U+3000 is the last whitespace character
_CHARACTER_BY_ESCAPE = {quote(character): character for character in (*_WHITESPACE, "%")}
# A percent sign is escaped only where it would be read as an escape, so an id such as "50%" is unchanged.
_ESCAPE_BY_TEXT = {character: escape for escape, character in _CHARACTER_BY_ESCAPE.items() if character != "%"} | {
    escape: f"%25{escape[1:]}" for escape in _CHARACTER_BY_ESCAPE
}
_FORMULA_START_PATTERN = r"[=+@\t\r-]"
_ESCAPED_FORMULA_PATTERN = f"^'({_FORMULA_START_PATTERN})"
_PLACEHOLDER = "\0"  # stands for the separator while a whole list is translated


def escape_ids(ids: pl.Series) -> pl.Series:
    """Return `ids` as a submission spells them."""
    return ids.str.replace_many(_ESCAPE_BY_TEXT)


def join_id_lists(id_lists: pl.Expr) -> pl.Expr:
    """Return each of `id_lists` as a submission's prediction: the escaped ids, separated by spaces."""
    return id_lists.list.join(_PLACEHOLDER).str.replace_many(_ESCAPE_BY_TEXT | {_PLACEHOLDER: " "})


def split_id_lists(predictions: pl.Expr) -> pl.Expr:
    """Return the list of the original ids in each of `predictions`."""
    return predictions.str.extract_all(r"\S+").list.eval(pl.element().str.replace_many(_CHARACTER_BY_ESCAPE))


def escape_formulas(texts: pl.Series) -> pl.Series:
    """Put a single quote before each of `texts` that a spreadsheet would take as a formula."""
    return texts.str.replace(f"^({_FORMULA_START_PATTERN})", "'$1")


def unescape_formulas(ids: pl.Series, vocabulary: pl.Series) -> pl.Series:
    """Remove the quote that `escape_formulas` puts before each of `ids`, unless `vocabulary` has the quoted id."""
    is_escaped = ids.str.contains(_ESCAPED_FORMULA_PATTERN)
    if not is_escaped.any():
        return ids
    return ids.zip_with(ids.is_in(vocabulary.implode()), ids.str.replace(_ESCAPED_FORMULA_PATTERN, "$1"))
