"""Small files in the formats of instruments and of other tools, written from their layouts."""

import struct

import anndata
import numpy as np
import pandas as pd
import rdata
import soundfile

AXIS = np.linspace(2000, 1100, 10)
COUNTS = np.array([12, 13, 14, 15, 15, 15, -3, 0, 0, 250])
PLAIN = "2000 12 13 14 15 15\n1500 15-3 0 0+250\n"
SQUEEZED = "2000A2JU%\n1600A5%j8L%K50\n1100B50\n"  # differences, repeats and a check on each line


def jcamp(table=PLAIN, form="(X++(Y..Y))", **more):
    header = {"TITLE": "t", "JCAMP-DX": 4.24, "DATA TYPE": "INFRARED SPECTRUM", "XUNITS": "1/CM"}
    header |= {"YUNITS": "ABSORBANCE", "FIRSTX": 2000, "LASTX": 1100, "YFACTOR": 0.5}
    header |= {"NPOINTS": 10, "FIRSTY": 6} | more | {"XYDATA": f"{form}\n{table}##END="}
    return "".join(f"##{key}={value}\n" for key, value in header.items()).encode()


def spc(rows=(COUNTS,), version=0x4B):
    """Whole numbers, scaled by a half. A lone spectrum has that scale only in the main header."""
    is_several = len(rows) > 1
    header = struct.pack(
        "<BBBbIddIBB", 4 * is_several, version, 0, 31, 10, 2000, 1100, len(rows), 1, 2
    )
    part = struct.pack("<Bb", 0, 31 * is_several).ljust(32, b"\0")
    return header.ljust(512, b"\0") + b"".join(part + row.astype("<i4").tobytes() for row in rows)


def opus(n_stated=10):
    """A single-channel spectrum, and the absorbance that was computed from it."""
    blocks = {}
    for kind, values, count in ((0x407, COUNTS + 99.0, 10), (0x100F, COUNTS / 2, n_stated)):
        status = b"".join(
            name + struct.pack("<2hd", 1, 4, value)
            for name, value in [
                (b"CSF\0", 1),
                (b"FXV\0", 2000),
                (b"LXV\0", 1100),
                (b"MXY\0", values.max()),
                (b"MNY\0", values.min()),
            ]
        )
        status += (
            b"NPT\0" + struct.pack("<2hi", 0, 2, count) + b"DPF\0" + struct.pack("<2hi", 0, 2, 1)
        )
        status += b"DXU\0" + struct.pack("<2h4s", 3, 2, b"WN") + b"END\0\0\0\0\0"
        blocks |= {kind: values.astype("<f4").tobytes(), kind + 16: status}
    directory, start = struct.pack("<3i", 0x3400, 15, 24), 24 + 60
    for kind, block in blocks.items():
        directory += struct.pack("<3i", kind, len(block) // 4, start)
        start += len(block)
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, 5, 5)
    return header + directory + b"".join(blocks.values())


def wdf(rows=(COUNTS / 2,)):
    def block(name, content):
        return name + struct.pack("<IQ", 0, 16 + len(content)) + content

    header = bytes(44) + struct.pack("<IQQ3I", 10, len(rows), len(rows), 1, 1, 10)
    return (
        block(b"WDF1", header.ljust(496, b"\0"))
        + block(b"DATA", np.array(rows, "<f4").tobytes())
        + block(b"XLST", struct.pack("<2I", 1, 1) + AXIS.astype("<f4").tobytes())
    )


TS = (
    b"# Hi\n@problemName p\n@classLabel true Up down\n@data\n"
    b"1,2,3,1,2,3,1,2,3:4,?,6,4,5,6,4,5,6:Up\n7,8,1,1,1,1,1,1,?:9,0,2,2,2,2,2,2,?:down\n"
)
RELATIONAL = (
    b"@relation r\n@attribute bag relational\n"
    + b"".join(b"@attribute t%d numeric\n" % n for n in range(9))
    + b"@end bag\n@attribute class {Up,down}\n@data\n"
    b"'1,2,3,1,2,3,1,2,3\\n4,?,6,4,5,6,4,5,6',Up\n"
    b'"7,8,1,1,1,1,1,1,?\\n9,0,2,2,2,2,2,2,?",down % checked\n'
)
GENES = pd.DataFrame(
    np.random.default_rng(0).poisson(1, (12, 5)).astype(float),
    pd.Index([f"cell{n}" for n in range(12)], object),
    pd.Index(["ACTB", "XIST", "ID1", "SEX", "CD4"], object),
)
CELLS = pd.DataFrame(
    {"type": pd.Categorical(list("ab") * 6), "sex": [1.0] * 6 + [2.0] * 6}, GENES.index
)


def write_sample(path):
    """A good file of the kind that the suffix names."""
    contents = {
        ".jdx": jcamp(SQUEEZED),
        ".spc": spc(),
        ".0": opus(),
        ".wdf": wdf(),
        ".ts": TS,
        ".arff": RELATIONAL,
        ".dpt": b"Title\n1/cm\tAbs\n"
        + b"".join(b"%g\t%g\n" % row for row in zip(AXIS, COUNTS, strict=True)),
        ".csv": b"at,x,y,by\n"
        + b"".join(b"10:00:0%d,0.%d,%d,me\n" % (n, n % 3, -n) for n in range(9)),
    }
    if path.suffix in contents:
        path.write_bytes(contents[path.suffix])
    elif path.suffix == ".h5ad":
        anndata.AnnData(GENES, CELLS).write_h5ad(path)
    elif path.suffix == ".rds":
        rdata.write_rds(path, GENES.assign(type=CELLS["type"]), compression=None)
    else:
        soundfile.write(path, np.sin(np.arange(200)), 8000)


WAVENUMBERS = np.arange(1800, 1600, -4) + 0.25
SPECTRUM = np.random.default_rng(0).normal(size=len(WAVENUMBERS)).round(4)
MOTION = np.random.default_rng(1).normal(size=(3, 30)).round(4)


def lines(delimiter=",", decimal=".", axis=WAVENUMBERS, values=SPECTRUM, end="\n"):
    """A spectrum as text, with a line for each of the values."""
    rows = zip(axis[: len(values)], values, strict=True)
    cells = ([str(cell).replace(".", decimal) for cell in row] for row in rows)
    return "".join(delimiter.join(row) + end for row in cells)


def motion(**more):
    return pd.DataFrame(more | dict(zip("xyz", MOTION, strict=True)))
