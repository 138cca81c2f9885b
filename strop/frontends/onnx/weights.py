"""Read a model's stored tensors, from itself or from files in its folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from strop.converters.onnx.conventions import element_type
from strop.errors import ModelError


def read_tensor(tensor: onnx.TensorProto | onnx.SparseTensorProto, path: Path | None) -> np.ndarray:
    """Return the tensor's elements. `path` is the model's, if it came from a file."""
    if isinstance(tensor, onnx.SparseTensorProto):
        return _dense(tensor, path)
    if tensor.data_type != tensor.STRING:  # those are refused only where they are used
        element_type(tensor.data_type)
    try:
        return numpy_helper.to_array(tensor, _folder(tensor, path))
    except (onnx.checker.ValidationError, OSError, ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"cannot read the tensor {tensor.name!r}: {error}") from error


def _folder(tensor: onnx.TensorProto, path: Path | None) -> str:
    """Return the folder that the tensor's file must be in, if it has one."""
    if not onnx.external_data_helper.uses_external_data(tensor):
        return ""
    if path is None:
        raise ModelError(
            f"the tensor {tensor.name!r} is in a file of its own; compile the model's path"
        )
    # Download caches link the model and its weights into one store, and onnx follows no links.
    store = path.resolve().parent
    for entry in tensor.external_data:
        if entry.key != "location":
            continue
        if not (link := path.parent / entry.value).exists():
            raise ModelError(
                f"cannot read the tensor {tensor.name!r}: its file {str(link)!r} is missing"
            )
        if link.is_symlink() and link.resolve().parent == store:
            entry.value = link.resolve().name
            return str(store)
    return str(path.parent)


def _dense(tensor: onnx.SparseTensorProto, path: Path | None) -> np.ndarray:
    values, positions = read_tensor(tensor.values, path), read_tensor(tensor.indices, path)
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        is_flat = positions.ndim == 1
        dense.put(positions if is_flat else np.ravel_multi_index(positions.T, dense.shape), values)
    except (IndexError, ValueError, TypeError) as error:
        raise ModelError(f"cannot read the tensor {tensor.values.name!r}: {error}") from error
    return dense
