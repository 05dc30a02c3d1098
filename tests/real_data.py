"""The real data sets, from the folder that FASTLRANN_DATA names."""

import os
from functools import cache
from pathlib import Path

import pytest

import fastlrann as fl


def path_of(name):
    folder = os.environ.get("FASTLRANN_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"needs real data: set FASTLRANN_DATA to a folder that holds {name}")
    return Path(folder, name)


@cache
def movielens():
    path_of("ml-latest-small/ratings.csv")
    return fl.datasets.movielens("ml-latest-small")


@cache
def study_split():
    return movielens().liked().split(0.2, seed=42)


@cache
def dense_split():
    """The films with 20 ratings or more."""
    frame = movielens().to_frame()
    frame = frame[frame.groupby("item")["item"].transform("size") >= 20]
    return fl.Interactions.from_frame(frame).liked().split(0.2, seed=42)


@cache
def movietweetings_split():
    return fl.read(path_of("movietweetings-100k/ratings.dat")).liked().split(0.2, seed=42)


@cache
def gowalla_split():
    return tuple(fl.read(path_of(f"gowalla/{part}.csv.gz")) for part in ("train", "test"))
