"""Read a model's stored tensors, from itself or from files in its folder."""

from copy import deepcopy
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from onnx import numpy_helper

from strop.converters.onnx.conventions import element_type
from strop.errors import ModelError

from .validity import check_size

StoredTensor: TypeAlias = onnx.TensorProto | onnx.SparseTensorProto


def read_tensor(tensor: StoredTensor, path: Path | None) -> np.ndarray:
    """Return the tensor's elements. `path` is the model's, if it came from a file."""
    values = tensor.values if isinstance(tensor, onnx.SparseTensorProto) else tensor
    what = f"the tensor {values.name!r}"
    if min(tensor.dims, default=0) < 0:
        raise ModelError(f"{what} has a negative size: {list(tensor.dims)}")
    if values.data_type != values.STRING:  # those are refused only where they are used
        check_size(what, tensor.dims, element_type(values.data_type))
    array = (
        _dense(tensor, path) if isinstance(tensor, onnx.SparseTensorProto) else _read(tensor, path)
    )
    array.flags.writeable = False  # so that every use shares it
    return array


def _read(tensor: onnx.TensorProto, path: Path | None) -> np.ndarray:
    try:
        return numpy_helper.to_array(*_located(tensor, path))
    except (onnx.checker.ValidationError, OSError, ValueError, TypeError, RuntimeError) as error:
        raise ModelError(f"cannot read the tensor {tensor.name!r}: {error}") from error


def _located(tensor: onnx.TensorProto, path: Path | None) -> tuple[onnx.TensorProto, str]:
    """Return a tensor that onnx can read, and the folder that its file must be in, if any."""
    if not onnx.external_data_helper.uses_external_data(tensor):
        return tensor, ""
    if path is None:
        raise ModelError(
            f"the tensor {tensor.name!r} is in a file of its own; compile the model's path"
        )
    # Download caches link the model and its weights into one store, and onnx follows no links.
    tensor, store = deepcopy(tensor), path.resolve().parent
    for entry in tensor.external_data:
        if entry.key != "location":
            continue
        if not (link := path.parent / entry.value).exists():
            raise ModelError(
                f"cannot read the tensor {tensor.name!r}: its file {str(link)!r} is missing"
            )
        if link.is_symlink() and link.resolve().parent == store:
            entry.value = link.resolve().name
            return tensor, str(store)
    return tensor, str(path.parent)


def _dense(tensor: onnx.SparseTensorProto, path: Path | None) -> np.ndarray:
    values, positions = read_tensor(tensor.values, path), read_tensor(tensor.indices, path)
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        is_flat = positions.ndim == 1
        dense.put(positions if is_flat else np.ravel_multi_index(positions.T, dense.shape), values)
    except (IndexError, ValueError, TypeError) as error:
        raise ModelError(f"cannot read the tensor {tensor.values.name!r}: {error}") from error
    return dense
