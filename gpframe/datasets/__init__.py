"""Small public data sets for the examples, each as a new pandas frame.

They were exported from the R packages named below, and are the work of the people credited there.
"""

from importlib.resources import files

import pandas as pd

__all__ = [
    "chicks",
    "co2",
    "coal",
    "faithful",
    "galaxies",
    "motorcycle",
    "ripley",
    "sleep",
    "wages",
]


def wages() -> pd.DataFrame:
    """`age` and `log_wage` of 205 men with the same schooling, from Canada's 1971 census.

    Pagan and Ullah (1999), Nonparametric Econometrics; `cps71` in the R package np.

    >>> wages().shape
    (205, 2)
    """
    return _read("wages")


def co2() -> pd.DataFrame:
    """`month` (its first day) and `co2` (parts per million) at Mauna Loa, from 1959 to 1997.

    Keeling and Whorf, Scripps Institution of Oceanography; `co2` in R's datasets. February to April
    1964 were not measured, and are interpolated there.
    """
    return _read("co2", dates=["month"])


def ripley() -> pd.DataFrame:
    """250 synthetic points in the plane, `x1` and `x2`, each with a `label` of 0 or 1.

    Ripley (1996), Pattern Recognition and Neural Networks; `synth.tr` in the R package MASS.
    """
    return _read("ripley")


def coal() -> pd.DataFrame:
    """The `year`, with its fraction, of 191 coal-mine explosions that killed ten or more people.

    They span March 1851 to March 1962. Jarrett (1979), Biometrika 66; `coal` in the R package boot.
    """
    return _read("coal")


def faithful() -> pd.DataFrame:
    """The length of 272 `eruptions` of Old Faithful and the `waiting` after each, in minutes.

    Härdle (1991), Smoothing Techniques with Implementation in S; `faithful` in R's datasets.
    """
    return _read("faithful")


def galaxies() -> pd.DataFrame:
    """The `velocity`, in km/s, of 82 galaxies in the Corona Borealis region.

    Postman, Huchra and Geller (1986) and Roeder (1990); `galaxies` in the R package MASS. The 78th
    value is 26960 here: MASS has 26690, and its manual says that this is a typo.
    """
    return _read("galaxies")


def motorcycle() -> pd.DataFrame:
    """The `acceleration` of a head, in g, at 133 values of `time`, in ms after a simulated crash.

    Silverman (1985), Journal of the Royal Statistical Society B 47; `mcycle` in the R package MASS.
    """
    return _read("motorcycle")


def chicks() -> pd.DataFrame:
    """The `weight`, in grams, of each `chick` of 50, from `day` 0 to 21, on a `diet` from 1 to 4.

    Crowder and Hand (1990), Analysis of Repeated Measures; `ChickWeight` in R's datasets.
    """
    return _read("chicks")


def sleep() -> pd.DataFrame:
    """The mean `reaction` time, in ms, of each `subject` of 18, on `day` 0 to 9 of a sleep study.

    Belenky and others (2003), Journal of Sleep Research 12; `sleepstudy` in the R package lme4.
    """
    return _read("sleep")


def _read(name: str, dates: list[str] | None = None) -> pd.DataFrame:
    with (files(__name__) / f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, parse_dates=dates)
