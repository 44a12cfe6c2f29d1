"""Writes a contact sheet: a grid of captioned photos in one image file."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from hmrec.data.article_metadata import ArticleMetadata
from hmrec.data.id_matching import find_index
from hmrec.data.photos import open_photo, resize_with_padding
from hmrec.errors import UserError

# In pixels.
_IMAGE_WIDTH, _IMAGE_HEIGHT = _IMAGE_SIZE = 192, 288
_CAPTION_HEIGHT = 24
_CAPTION_MARGIN = 4
_FONT_SIZE = 14
_TILE_HEIGHT = _IMAGE_HEIGHT + _CAPTION_HEIGHT

_RESULTS_PER_ROW = 6


class Tile(NamedTuple):
    """One cell of a contact sheet."""

    image: Image.Image | None  # None for an unreadable photo
    caption: str


def load_article_tiles(article_metadata: ArticleMetadata, article_ids: Sequence[str]) -> list[Tile]:
    """Return a tile for each of `article_ids`, with its photo from `article_metadata` and its id as the caption."""
    articles = [find_index(article_id, article_metadata.ids, "article") for article_id in article_ids]
    return [
        Tile(open_photo(article_metadata.photos[article], _IMAGE_SIZE), article_metadata.ids[article])
        for article in articles
    ]


def write_contact_sheet(path: Path, tile_groups: Sequence[Sequence[Tile]]) -> None:
    """Write `tile_groups` to the image file `path`, starting a new row for each group.

    A group's first tile is the search input, and is alone in the first column. Its results fill rows to the right.
    """
    tile_by_cell: dict[tuple[int, int], Tile] = {}  # keyed by (column, row)
    row_count = 0
    for input_tile, *result_tiles in tile_groups:
        tile_by_cell[0, row_count] = input_tile
        for index, tile in enumerate(result_tiles):
            row_offset, column_offset = divmod(index, _RESULTS_PER_ROW)
            tile_by_cell[1 + column_offset, row_count + row_offset] = tile
        row_count = 1 + max(row for _, row in tile_by_cell)
    column_count = 1 + max(column for column, _ in tile_by_cell)

    sheet = Image.new("RGB", (column_count * _IMAGE_WIDTH, row_count * _TILE_HEIGHT), "white")
    for (column, row), tile in tile_by_cell.items():
        left, top = column * _IMAGE_WIDTH, row * _TILE_HEIGHT
        if tile.image:
            sheet.paste(resize_with_padding(tile.image, _IMAGE_SIZE), (left, top))
        caption_position = left + _CAPTION_MARGIN, top + _IMAGE_HEIGHT + _CAPTION_MARGIN
        ImageDraw.Draw(sheet).text(caption_position, tile.caption, "black", font_size=_FONT_SIZE)
    try:
        sheet.save(path)
    except ValueError as error:
        raise UserError(
            f"{path} has the extension '{path.suffix}'; expected .jpg, .png or another image format."
        ) from error
