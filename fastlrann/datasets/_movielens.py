"""The MovieLens ratings (GroupLens; Harper and Konstan, 2015)."""

import hashlib
import os
import shutil
import tempfile
import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from fastlrann.data.interactions import Interactions
from fastlrann.io.files import atomic_write
from fastlrann.io.reading import read
from fastlrann.runtime.checks import one_of

URL = "https://files.grouplens.org/datasets/movielens"
MOVIELENS = {
    "ml-latest-small": "ratings.csv",
    "ml-100k": "u.data",
    "ml-1m": "ratings.dat",
    "ml-20m": "ratings.csv",
    "ml-32m": "ratings.csv",
}
STUDY_SHA256 = "aa289ca83157595d0df6aea1be6a4ded676ddc4385472e8313a8ed9805352646"


def movielens(name: str = "ml-latest-small") -> Interactions:
    """Load a MovieLens data set: ml-latest-small, ml-100k, ml-1m, ml-20m or ml-32m.

    It comes from the folder that `FASTLRANN_DATA` names, if it is there. Otherwise it is downloaded
    once into `FASTLRANN_CACHE`, or the system's cache folder. GroupLens's terms of use apply.

    Parameters
    ----------
    name : str
        Which data set to load.

    Examples
    --------
    >>> fl.datasets.movielens("ml-latest-small").shape  # doctest: +SKIP
    (610, 9724)
    """
    member = f"{name}/{MOVIELENS[one_of('the data set', name, MOVIELENS)]}"
    folder = os.environ.get("FASTLRANN_DATA")
    path = Path(folder or "", member).expanduser()
    if not folder or not path.is_file():
        path = _cached(name, member)
    if name == "ml-latest-small" and hashlib.sha256(path.read_bytes()).hexdigest() != STUDY_SHA256:
        warnings.warn(
            f"{path} is not the release that the study used, so results will differ from it",
            stacklevel=2,
        )
    return replace(read(path, 0, 1, 2, 3, kind="rating"), name=name)


def _cached(name: str, member: str) -> Path:
    from http.client import HTTPException
    from urllib.request import urlopen

    from platformdirs import user_cache_path

    path = Path(os.environ.get("FASTLRANN_CACHE") or user_cache_path("fastlrann"), member)
    if path.is_file():
        return path
    url = f"{URL}/{name}.zip"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path.parent) as download:
            with urlopen(url, timeout=60) as response:
                shutil.copyfileobj(response, download)
            with zipfile.ZipFile(download) as archive, atomic_write(path) as file:
                shutil.copyfileobj(archive.open(member), file)  # checks the archive's own CRC
    except (OSError, HTTPException, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise OSError(
            f"could not download {url} ({type(error).__name__}). Fetch it by hand and put its "
            f"{member} at {path}, or unpack it in a folder that FASTLRANN_DATA names"
        ) from error
    return path
