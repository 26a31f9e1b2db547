"""The metadata that QIIME writes into a table of abundances, beside the taxa."""

import re
from dataclasses import replace

from ksda.inputs import cells
from ksda.inputs.known_names import LINEAGE_COLUMN
from ksda.inputs.sheet import Sheet

# How the header begins in a bar plot's CSV from QIIME 2, and in a mapping file from QIIME 1.
_OPENING = re.compile(r"index,|#?SampleID,BarcodeSequence")
_TAXON = re.compile(r"([dk]|D_0)__.*|Unassigned(;.*)?")


def with_metadata_declared(sheet: Sheet) -> Sheet:
    """A body site or a bar code beside the taxa often gives the class away, so it is no feature."""
    names = dict(enumerate(sheet.names[: sheet.width]))
    places = [place for place, name in names.items() if LINEAGE_COLUMN.fullmatch(name)]
    if places:  # a column of that name may also hold plain categories
        first = next(sheet.read(places))[:100]
        places = [place for place in places if any(";" in t for t in cells.texts(first[place]))]
    declared = dict.fromkeys(places, "meta")
    if _OPENING.match(",".join(sheet.names[:2])):
        others = [place for place, name in names.items() if not _TAXON.fullmatch(name)]
        if len(names) - len(others) > 1:
            declared = dict.fromkeys(others, "meta") | {0: "ID"}
            sheet.notes.append("took the columns beside QIIME's taxa as metadata; see --keep")
    return replace(sheet, declared=declared | sheet.declared) if declared else sheet
