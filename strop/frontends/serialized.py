"""An ONNX model that is given as bytes."""

from typing import NamedTuple


class Serialized(NamedTuple):
    """Nothing parses it until the model is compiled, which a cache may make needless."""

    content: bytes
