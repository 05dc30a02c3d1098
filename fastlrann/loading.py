"""Open a saved model of any kind."""

from pathlib import Path

from fastlrann.io.files import PathLike
from fastlrann.mf.factorization import Factorization
from fastlrann.mlp.network import Network
from fastlrann.model import Model
from fastlrann.nmf.nmf import NMF
from fastlrann.storage import NewerFormatError, read_model

_CLASSES: dict[str, type[Model]] = {cls._kind: cls for cls in (Factorization, Network, NMF)}


def load(path: PathLike) -> Model:
    """Open a file written by `model.save`. Nothing in it is executed, and all of it is checked."""
    Path(path).expanduser().open("rb").close()  # a missing or forbidden file is not a damaged one
    try:
        kind, parts = read_model(path)
        model = _CLASSES[kind]._from_parts(parts)
        model._verify()
        return model
    except NewerFormatError:
        raise
    except Exception as error:  # damaged bytes surface as a dozen types from zipfile and NumPy
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a fastlrann model file, or is truncated or damaged: {cause}"
        ) from error
