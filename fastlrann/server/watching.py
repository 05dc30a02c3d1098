"""The model that is served, which follows its file."""

import logging
import shutil
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from fastlrann.models.base import Model
from fastlrann.models.loading import load

_PAUSE = 0.2  # seconds between two looks at the file


@dataclass(frozen=True)
class Loaded:
    model: Model
    saved: datetime


class Watched:
    """The last good model at `path`.

    The workers all map one copy of it in `folder`. The file itself might be written over, and that
    would end any process that had mapped it.
    """

    def __init__(self, path: Path, folder: Path) -> None:
        self.path, self._folder, self._stamp, self.is_stale = path, folder, "", False
        try:
            self._refresh()
        except OSError, ValueError:  # a worker that starts late joins the others
            if (copy := next(folder.glob(f"*/{path.name}"), None)) is None:
                raise
            self.loaded, self.is_stale = _opened(copy), True

    def follow(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        while True:
            time.sleep(_PAUSE)
            try:
                self._refresh()
            except (OSError, ValueError, MemoryError) as error:
                if not self.is_stale:  # the error's own words might quote an id
                    message = "%s does not open (%s), so the last good model is served"
                    logging.getLogger(__name__).warning(message, self.path, type(error).__name__)
                self.is_stale = True

    def _refresh(self) -> None:
        status = self.path.stat()
        stamp = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        if stamp == self._stamp:
            return
        self._stamp, copy = stamp, self._folder / stamp / self.path.name
        with FileLock(self._folder / "lock"):
            try:
                if not copy.exists():
                    copy.parent.mkdir(exist_ok=True)
                    Path(shutil.copy2(self.path, self._folder / "partial")).replace(copy)
                loaded = _opened(copy)
            except BaseException:
                shutil.rmtree(copy.parent, ignore_errors=True)
                raise
            for old in set(self._folder.glob("*/")) - {copy.parent}:
                shutil.rmtree(old, ignore_errors=True)
        _warm_up(loaded.model)
        self.loaded, self.is_stale = loaded, False


def _opened(copy: Path) -> Loaded:
    return Loaded(load(copy, mmap=True), datetime.fromtimestamp(copy.stat().st_mtime, UTC))


def _warm_up(model: Model) -> None:
    """Do now what the first requests would wait for."""
    with suppress(ValueError):
        model.recommend(model.user_ids[0], threads=1)
        for _ in range(6):
            model.recommend_for([model.item_ids.item(model.seen.popularity.argmax())], threads=1)
