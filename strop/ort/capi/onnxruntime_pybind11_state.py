"""onnxruntime's names for errors, so that its callers' `except` clauses catch strop's."""

from strop import errors

Fail = RuntimeException = errors.StropError
InvalidArgument = errors.InputError
InvalidGraph = InvalidProtobuf = NoSuchFile = errors.ModelError
NotImplemented = errors.UnsupportedError
EPFail = errors.DeviceError
