"""A study as files for a manuscript."""

import warnings
from pathlib import Path

import pandas as pd
from matplotlib import get_cachedir

from ksda._utils.atomic import check_export_folder, replacing_export
from ksda._utils.csv_output import write_csv
from ksda.study.report.figures import Gallery
from ksda.study.report.methods import describe
from ksda.study.report.names import EXPORTED
from ksda.study.results import Results
from ksda.study.samples import sample_table


def export(results: Results, gallery: Gallery, folder: Path) -> None:
    check_export_folder(folder, EXPORTED)
    paragraph, references = describe(results)
    captions = [f"{each.name}: {each.title}. {each.caption}" for each in gallery.pictures]
    text = "\n\n".join(["METHODS", paragraph, "REFERENCES", *references, "FIGURES", *captions])
    files = {"methods.txt": f"{text}\n".encode(errors="replace")}
    files |= {f"{name}.svg": content for name, content in gallery.svgs.items()}
    files |= {f"{name}.pdf": content for name, content in gallery.encoded("pdf").items()}
    tables = {f"{name}.csv": table for name, table in _tables(results).items()}

    with replacing_export(folder) as draft:
        for name, table in tables.items():
            write_csv([table], draft / name)
        for name, content in files.items():
            (draft / name).write_bytes(content)
    if letters := gallery.canvas.undrawable:
        warnings.warn(
            f"No installed font has {letters[:10]!r}, so the PDF figures show boxes there. "
            "The SVG figures take their letters from the viewer's fonts. After you install a font, "
            f"clear Matplotlib's font cache: delete fontlist-*.json in {get_cachedir()}.",
            stacklevel=3,
        )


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
