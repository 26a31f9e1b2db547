"""Images as rows of pixels."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ksda._utils.arrays import row_blocks
from ksda.inputs.guards import check_size
from ksda.inputs.samples.photo import Photo, usual_picture
from ksda.inputs.sheet import BLOCK_CELLS, Hints, Sheet, numbered

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")


def sheet_of_images(path: Path, photos: list[Photo], hints: Hints) -> Sheet:
    picture = hints.picture or usual_picture([photo.shape for photo in photos])
    width = int(np.prod(picture))
    tone = "grey" if picture[2] == 1 else "colour"

    def blocks(as_typed: Collection[int], whole: bool) -> Iterator[pd.DataFrame]:
        if whole:
            check_size(path, 8 * width * len(photos))
        for rows in row_blocks(len(photos), len(photos) if whole else BLOCK_CELLS // width):
            pixels = np.array([photo.pixels(picture) for photo in photos[rows]])
            yield pd.DataFrame(pixels, pd.RangeIndex(rows.start + 1, rows.stop + 1), copy=False)

    return Sheet(
        path,
        numbered(width),
        False,
        blocks,
        picture=picture,
        may_hold_ids=False,
        notes=[f"images at {picture[1]}x{picture[0]} pixels, in {tone}"],
        samples=photos,
    )
