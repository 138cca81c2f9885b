"""Save a model and load it again."""

from pathlib import Path
from tempfile import TemporaryDirectory

import strop


def reloaded(model):
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.strop"))
        return strop.load(path)
