"""Open a saved model of any kind."""

from pathlib import Path

from fastlrann.io.files import PathLike
from fastlrann.models.base import Model
from fastlrann.models.kinds import KINDS
from fastlrann.models.storage import read_model, stored_state
from fastlrann.models.version_1 import migrated
from fastlrann.runtime.checks import flag
from fastlrann.runtime.errors import NewerFormatError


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
        header, members = read_model(path, mmap)
        classes = {kind.model.kind: kind.model for kind in KINDS.values()}
        if header["kind"] not in classes:
            raise NewerFormatError(f"a kind of model, {header['kind']!r}, that this one lacks")
        state = (migrated if header["version"] == 1 else stored_state)(header, members)
        model = classes[header["kind"]].from_state(state)
        model.verify()
        if "rules" in state.settings:
            model.rule_book.rules()  # so that damaged ones are found now
        return model
    except NewerFormatError as error:
        raise NewerFormatError(
            f"a later version of fastlrann wrote {path}, with {error}; upgrade fastlrann"
        ) from None
    except Exception as error:  # damaged bytes surface as a dozen types from zipfile and NumPy
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a fastlrann model file, or is truncated or damaged: {cause}"
        ) from error
