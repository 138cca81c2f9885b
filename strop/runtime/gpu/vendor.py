"""What NVIDIA's driver API and AMD's HIP do alike, under other names."""

from collections.abc import Sequence
from typing import Any, ClassVar

from strop.errors import DeviceError

from .driver import LaunchDimensions, Stream


class VendorDevice:
    """The part of a `Device` that queues work in a stream."""

    bindings: ClassVar[Any]  # the vendor's module
    functions: ClassVar[dict[str, str]]  # its name for each method below
    copy_options: ClassVar[Sequence[Any]]  # what a copy takes before its stream
    no_extra: ClassVar[Any]  # the null pointer that ends a launch's arguments

    @classmethod
    def call(cls, name: str, *arguments: Any) -> Any:
        """Each function returns a status, which is 0 for success, and then any result."""
        status, *results = getattr(cls.bindings, name)(*arguments)
        if status != 0:
            raise DeviceError(f"{name} failed with {status.name}")
        return results[0] if results else None

    def launch(self, function: Any, size: LaunchDimensions, stream: Stream, pointers: int) -> None:
        dimensions = size.blocks, 1, 1, size.threads, 1, 1, size.shared_bytes
        self.call(self.functions["launch"], function, *dimensions, stream, pointers, self.no_extra)

    def allocate(self, nbytes: int, stream: Stream) -> int:
        return int(self.call(self.functions["allocate"], nbytes, stream))

    def free(self, address: int, stream: Stream) -> None:
        self.call(self.functions["free"], address, stream)

    def copy(self, destination: int, source: int, nbytes: int, stream: Stream) -> None:
        self.call(self.functions["copy"], destination, source, nbytes, *self.copy_options, stream)

    def synchronize(self, stream: Stream) -> None:
        self.call(self.functions["synchronize"], stream)
