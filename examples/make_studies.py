"""Write the files of docs/worked-studies.md into the folder studies/.

The spectra and the gene counts are made up here. The patients are scikit-learn's diabetes data.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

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


(folder := Path("studies")).mkdir(exist_ok=True)
tables = {"oils": spectra()}
tables["genes"], tables["samples"] = genes()
everyone = patients()
tables["patients"], tables["later_patients"] = everyone[:300], everyone[300:]
for name, table in tables.items():
    table.to_csv(folder / f"{name}.csv", index=False)
    print(f"Wrote {folder / name}.csv")
