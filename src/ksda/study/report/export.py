"""A study as files for a manuscript."""

import warnings
from pathlib import Path

import pandas as pd
from matplotlib import get_cachedir

from ksda._utils.atomic import replacing
from ksda._utils.csv_output import write_csv
from ksda.inputs.sheet import listed
from ksda.study.report.figures import Gallery
from ksda.study.report.methods import describe
from ksda.study.report.names import EXPORTED
from ksda.study.results import Results
from ksda.study.samples import sample_table


def export(results: Results, gallery: Gallery, folder: Path) -> None:
    paragraph, references = describe(results)
    captions = [f"{each.name}: {each.title}. {each.caption}" for each in gallery.pictures]
    text = "\n\n".join(["METHODS", paragraph, "REFERENCES", *references, "FIGURES", *captions])
    files = {"methods.txt": f"{text}\n".encode(errors="replace")}
    files |= {f"{name}.svg": content for name, content in gallery.svgs.items()}
    files |= {f"{name}.pdf": content for name, content in gallery.encoded("pdf").items()}
    tables = {f"{name}.csv": table for name, table in _tables(results).items()}

    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        write_csv([table], folder / name)
    for name, content in files.items():
        with replacing(folder / name) as file:
            file.write(content)
    if letters := gallery.canvas.undrawable:
        warnings.warn(
            f"No installed font has {letters[:10]!r}, so the PDF figures show boxes there. "
            "The SVG figures take their letters from the viewer's fonts. After you install a font, "
            f"clear Matplotlib's font cache: delete fontlist-*.json in {get_cachedir()}.",
            stacklevel=3,
        )
    if stale := [n for n in EXPORTED if n not in {*files, *tables} and (folder / n).exists()]:
        warnings.warn(f"{folder} still holds {listed(stale)}, from another study.", stacklevel=3)


def _tables(results: Results) -> dict[str, pd.DataFrame]:
    classes = results.answers.classes
    confusion = pd.DataFrame(results.answers.confusion, columns=[f"predicted_{c}" for c in classes])
    confusion.insert(0, "true", classes)
    tables = {"metrics": results.metrics, "held_out": results.held_out, "confusion": confusion}
    tables |= {"samples": sample_table(results), "checks": results.check_table}
    if not results.is_new_batch:
        tables |= {"comparison": results.compared(), "importances": results.importances_with_pixels}
        tables |= {} if results.panel is None else {"panel": results.panel}
    return tables
