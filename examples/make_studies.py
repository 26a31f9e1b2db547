"""Write the files of the manual's examples into the folder studies/.

The patients are scikit-learn's diabetes data, and the photographs are cut from its two sample
pictures. Everything else is made up here.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_diabetes, load_sample_images

random = np.random.default_rng(0)


def spectra():
    """48 oils, each scanned three times. Adulterated ones have a weak band at 1,450 nm."""
    nm, oil = np.arange(1100, 1700, 4), np.repeat(np.arange(48), 3)

    def band(centre, width):
        return np.exp(-(((nm - centre) / width) ** 2))

    bands = np.array([band(1210, 35), band(1390, 45), band(1620, 60), band(1450, 14)])
    amounts = random.normal([0.8, 0.5, 0.6, 0], [0.06, 0.06, 0.06, 0.008], (48, 4))
    amounts[1::2, 3] += 0.026
    gains, offsets = random.normal([[1], [0.2]], 0.04, (2, len(oil)))
    X = gains[:, None] * (amounts[oil] @ bands) + offsets[:, None]
    X += random.normal(0, 0.002, X.shape)
    return pd.DataFrame(X.round(5), columns=[f"{each} nm" for each in nm]).assign(
        oil=[f"oil {number}" for number in oil], grade=np.where(oil % 2, "adulterated", "pure")
    )


def genes():
    """Log counts of 1,000 genes in 60 samples and four pools. G1 to G3 rise; G4 and G5 fall."""
    tissue = np.array(["normal"] * 36 + ["tumour"] * 24 + ["QC"] * 4)
    samples = [f"S{number + 1:02}" for number in range(len(tissue))]
    values = random.normal(8, 2, (1000, 1)) + random.normal(0, 0.7, (1000, len(tissue)))
    values[:5, tissue == "tumour"] += np.array([1.5, 1.3, 1.2, -1.4, -1.2])[:, None]
    names = pd.Index([f"G{number + 1}" for number in range(1000)], name="gene_id")
    sheet = pd.DataFrame({"sample": samples, "tissue": tissue}).sample(frac=1, random_state=0)
    return pd.DataFrame(values.round(3), names, samples).reset_index(), sheet


def patients():
    """With sex as text, a few gaps cut at random, and the progression split at its median."""
    X, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X.insert(0, "patient_id", [f"P{number:03}" for number in X.index])
    X["sex"] = X["sex"].map({1: "A", 2: "B"})  # the source does not say which is which
    X["bp"] = X["bp"].mask(random.random(len(X)) < 0.05)
    return X.assign(progression=np.where(progression > progression.median(), "fast", "slow"))


def raman_files():
    """20 patients, with two spectra each, on two instruments. The ill have a band at 1,004 cm⁻¹."""
    for patient in range(20):
        axis = np.linspace(600, 1600, 200) if patient % 4 < 2 else np.linspace(1603, 598, 240)
        bands = np.exp(-(((axis - np.array([[850], [1004], [1450]])) / 15) ** 2))
        amounts = random.normal([1, 0.5 + 0.3 * (patient % 2), 1.5], 0.08)
        for scan in (1, 2):
            counts = 1000 * (amounts @ bands + random.normal(0.5, 0.02, len(axis)))
            name = f"{'ill' if patient % 2 else 'healthy'}/patient{patient:02}/scan{scan}.csv"
            yield name, pd.DataFrame({"wavenumber": axis.round(2), "counts": counts.round()})


def gesture_files():
    """40 gestures at their own speeds. A flick differs from a wave by a jolt in z, after 0.4 s."""
    for number in range(40):
        time = np.arange(random.integers(40, 70)) / 50
        values = np.sin(np.outer(time / time[-1], [3, 6, 9])) + random.normal(
            0, 0.2, (len(time), 3)
        )
        values[:, 2] += 1.5 * (number % 2) * np.exp(-(((time - 0.4) / 0.05) ** 2))
        table = pd.DataFrame(values.round(3), columns=list("xyz"))
        table.insert(0, "time (s)", time)
        yield f"{'flick' if number % 2 else 'wave'}/take{number:02}.csv", table


def photographs():
    """15 cuts from each of two photographs, which do not overlap."""
    for name, picture in zip(("temple", "flower"), load_sample_images().images, strict=True):
        for number, (down, across) in enumerate(np.ndindex(3, 5)):
            cut = picture[140 * down :, 128 * across :][: random.integers(90, 140), :128]
            yield f"{name}/{number:02}.png", Image.fromarray(cut)


def blocks():
    """Three blocks on 240 tumours. Each block tells one of the three subtypes from the others."""
    subtype, samples = np.arange(240) % 3, [f"T{number:03}" for number in range(240)]
    tables = {}
    for place, (name, width) in enumerate({"mrna": 300, "mirna": 60, "protein": 20}.items()):
        values = random.normal(size=(240, width))
        values[subtype == place, :6] += 1.5
        columns = [f"{name}{number + 1}" for number in range(width)]
        tables[name] = pd.DataFrame(values.round(2), samples, columns).reset_index(names="sample")
    age = random.normal(55 + 5 * subtype, 10).round()
    names = np.array(["basal", "her2", "luminal"])[subtype]
    return tables | {"tumours": pd.DataFrame({"sample": samples, "subtype": names, "age": age})}


def cohorts():
    """60 people from each of five hospitals, which shift all values. M1 to M4 rise in the cases."""
    own = np.random.default_rng(1)
    hospital, is_case = np.arange(300) // 60, own.random(300) < 0.5
    X = own.normal(10, 1, (300, 30)) + own.normal(0, 0.5, (5, 30))[hospital]
    X[is_case, :4] += 1
    return pd.DataFrame(X.round(2), columns=[f"M{number + 1}" for number in range(30)]).assign(
        hospital=np.array(["north", "south", "east", "west", "central"])[hospital],
        sex=own.choice(["female", "male"], 300),
        status=np.where(is_case, "case", "control"),
    )


def biopsies():
    """Two tissues of each of 30 patients. P1 to P6 rise in the tumour."""
    own = np.random.default_rng(2)
    patient, is_tumour = np.divmod(np.arange(60), 2)
    X = own.normal(20, 3, (30, 40))[patient] + own.normal(size=(60, 40))
    X[is_tumour == 1, :6] += 1.6
    return pd.DataFrame(X.round(2), columns=[f"P{number + 1}" for number in range(40)]).assign(
        patient=patient + 1, tissue=np.where(is_tumour, "tumour", "normal")
    )


def peppers():
    """100 lots of pepper, scanned twice. Starch adds a band at 2,100 nm, and husk one at 1,680."""
    nm, lot, own = np.arange(1400, 2400, 5), np.repeat(np.arange(100), 2), np.random.default_rng(1)
    kind = np.array(["pepper", "pepper", "pepper", "starch", "husk"])[np.arange(100) % 5]
    centres, widths = [1450, 1730, 1940, 2310, 2100, 1680], [50, 30, 45, 40, 25, 15]
    bands = np.exp(-(((nm[:, None] - centres) / widths) ** 2))
    amounts = own.normal([0.6, 0.4, 0.9, 0.5, 0, 0], [0.05] * 4 + [0.002] * 2, (100, 6))
    amounts[kind == "starch", 4] += own.uniform(0.03, 0.08, 20)
    amounts[kind == "husk", 5] += own.uniform(0.005, 0.04, 20)
    gains, offsets = own.normal([[1], [0.2]], 0.04, (2, len(lot)))
    X = gains[:, None] * (amounts[lot] @ bands.T) + offsets[:, None]
    X += own.normal(0, 0.002, X.shape)
    return pd.DataFrame(X.round(5), columns=[f"{each} nm" for each in nm]).assign(
        sample=[f"lot {number}" for number in lot], kind=kind[lot]
    )


def screening(seed, noise):
    """Twelve markers of 150 cases and 250 controls. Three rise in the cases, under the `noise`."""
    own, is_case = np.random.default_rng(seed), np.arange(400) % 8 < 3
    X = own.normal(5, noise, (400, 12))
    X[is_case, :3] += 1.3
    return pd.DataFrame(X.round(2), columns=[f"B{number + 1}" for number in range(12)]).assign(
        sex=own.choice(["female", "male"], 400), status=np.where(is_case, "case", "control")
    )


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


folder = Path("studies")
tables = {"oils": spectra(), "cohorts": cohorts(), "biopsies": biopsies()}
tables["screen"], tables["screen_later"] = screening(3, noise=1), screening(4, noise=1.3)
tables["genes"], tables["samples"] = genes()
everyone = patients()
tables["patients"], tables["later_patients"] = everyone[:300], everyone[300:]
lots = peppers()
tables["peppers"], tables["later_peppers"] = lots[:150], lots[150:]
for name, table in blocks().items():
    tables[name], tables[f"later_{name}"] = table[:90], table[90:]
del tables["later_protein"]
for name, table in tables.items():
    table.to_csv(made(folder / f"{name}.csv"), index=False)
for kind, files in {"raman": raman_files(), "gestures": gesture_files()}.items():
    for name, table in files:
        table.to_csv(made(folder / kind / name), index=False)
for name, image in photographs():
    image.save(made(folder / "photos" / name))
print(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} in {folder}/")
