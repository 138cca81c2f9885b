"""What a model says about itself, in onnxruntime's spelling."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, with a type such as "tensor(float)"."""

    name: str
    type: str
    shape: list[int | str | None]  # a size, an axis's name, or None


@dataclass(frozen=True)
class ModelMetadata:
    """The descriptive fields of an ONNX model, as `get_modelmeta` returns them."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class SessionSignature(NamedTuple):
    inputs: list[NodeArg]
    initializers: list[NodeArg]  # those that a call may replace
    outputs: list[NodeArg]
    metadata: ModelMetadata
