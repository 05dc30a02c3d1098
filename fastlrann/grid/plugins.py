"""The protocols, analyses and presets that the grid loads by name, and so need not import."""

from importlib.resources import files
from pkgutil import resolve_name

from fastlrann.grid.protocol import Analysis, Protocol
from fastlrann.runtime.checks import one_of

PRESETS = ("quick", "mf", "paper")
PROTOCOLS = {
    "validation": "fastlrann.grid.validation:ValidationProtocol",
    "paper": "fastlrann.study.protocol:StudyProtocol",
}
ANALYSES = {"covariance": "fastlrann.study.covariance:CovarianceAnalysis"}


def preset_text(name: str) -> str:
    return (
        files("fastlrann.study") / "presets" / f"{one_of('preset', name, PRESETS)}.toml"
    ).read_text()


def protocol_named(name: str) -> Protocol:
    return resolve_name(PROTOCOLS[one_of("protocol", name, PROTOCOLS)])()


def analysis_named(name: str) -> Analysis:
    return resolve_name(ANALYSES[name])()
