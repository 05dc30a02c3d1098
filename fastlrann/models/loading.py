"""Open a saved model of any kind."""

from pathlib import Path

from fastlrann.io.files import PathLike
from fastlrann.models.base import Model
from fastlrann.models.kinds import KINDS
from fastlrann.models.storage import NewerFormatError, read_model
from fastlrann.runtime.checks import flag


def load(path: PathLike, *, mmap: bool = False) -> Model:
    """Open a file written by `model.save`. Nothing in it is executed, and all of it is checked.

    Parameters
    ----------
    path : str or Path
        The model's file.
    mmap : bool
        Map the file's arrays instead of copying them, so that the processes of one machine share
        them. While they run, replace the file only by `save` or a rename.

    Examples
    --------
    >>> fl.fit_bpr(fl.datasets.synthetic(50, 40, 500)).save("shop.model")
    >>> fl.load("shop.model")
    <Factorization: 50 users, 40 items, p=32>
    """
    flag("mmap", mmap)
    Path(path).expanduser().open("rb").close()  # a missing or forbidden file is not a damaged one
    try:
        name, state = read_model(path, mmap)
        model = {kind.model.kind: kind.model for kind in KINDS.values()}[name].from_state(state)
        model.verify()
        return model
    except NewerFormatError:
        raise
    except Exception as error:  # damaged bytes surface as a dozen types from zipfile and NumPy
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a fastlrann model file, or is truncated or damaged: {cause}"
        ) from error
