"""Public catalogues with their own error bars, as (Gaussians, labels), from files that you fetch.

| File | Source |
| --- | --- |
| koi_cumulative.csv | NASA Exoplanet Archive, cumulative table of Kepler objects of interest |
| kirby11.txt | Kirby et al. 2010, ApJS 191, 352, table 4, in machine-readable form |
| table-4LAC-DR2-h.fits | Fermi-LAT Collaboration, 4LAC-DR2, high latitudes |
"""

import warnings

import numpy as np
import pandas as pd
from astropy.table import Table

from svmqp import Gaussians


def kepler(path):
    """Confirmed planets against false positives."""
    frame = pd.read_csv(path, comment="#").query("koi_disposition != 'CANDIDATE'")
    names = "period impact duration depth prad teq insol model_snr steff slogg srad"
    features = [f"koi_{name}" for name in names.split()]
    return Gaussians.from_frame(frame, features), frame["koi_disposition"].to_numpy(str)


def kirby(path):
    """Stars of Sculptor against those of Leo I, by their abundances."""
    frame = Table.read(path, format="ascii.mrt").to_pandas().query("dSph in ['Scl', 'LeoI']")
    features = ["[Fe/H]", "[Mg/Fe]", "[Si/Fe]", "[Ca/Fe]", "[Ti/Fe]"]
    return Gaussians.from_frame(frame, features), frame["dSph"].to_numpy(str)


def fermi(path):
    """BL Lac objects against flat-spectrum radio quasars."""
    table = Table.read(path, hdu=1)
    features = ["PL_Index", "LP_Index", "LP_beta", "Flux1000", "Energy_Flux100", "Frac_Variability"]
    errors = {name: f"Unc_{name}" for name in features}
    frame = table[[*errors, *errors.values()]].to_pandas().replace(-np.inf, np.nan)
    labels = np.char.lower(np.char.strip(np.array(table["CLASS"], str)))
    known = np.isin(labels, ["bll", "fsrq"])
    return Gaussians.from_frame(frame[known], features, errors=errors), labels[known]


READERS = {
    "Kepler": (kepler, "koi_cumulative.csv"),
    "Kirby": (kirby, "kirby11.txt"),
    "Fermi": (fermi, "table-4LAC-DR2-h.fits"),
}


def catalogue(name, folder):
    read, file = READERS[name]
    with warnings.catch_warnings(action="ignore"):  # they count the missing errors
        return read(folder / file)
