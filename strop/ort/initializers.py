"""Put the weights that a session's options give or point to into its model."""

from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import from_array

from strop.converters.onnx.conventions import element_type
from strop.errors import InputError
from strop.frontends.onnx.parser import parse
from strop.frontends.onnx.protos import external_tensors
from strop.frontends.onnx.weights import read_tensor
from strop.ort.options import SessionOptions


def filled(source: Path | bytes, home: Path | None, options: SessionOptions) -> onnx.ModelProto:
    """Return a model that needs no file. `home` is where its external data is."""
    model = parse(source)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    if unknown := sorted(options._external_weights.keys() - stored):
        raise InputError(f"the options give the initializers {unknown}, which the model lacks")
    for name, value in (options._external_weights | options._shared_weights).items():
        if name in stored:
            _fill(stored[name], value.numpy())
    for tensor in list(external_tensors(model)):
        _fill(tensor, read_tensor(tensor, home))
    return model


def _fill(tensor: onnx.TensorProto, array: np.ndarray) -> None:
    dtype, shape = element_type(tensor.data_type), list(tensor.dims)
    if (dtype, shape) != (array.dtype, list(array.shape)):
        raise InputError(
            f"the initializer {tensor.name!r} is {dtype}{shape}, "
            f"but the options give {array.dtype}{list(array.shape)}"
        )
    tensor.CopyFrom(from_array(array, tensor.name))
