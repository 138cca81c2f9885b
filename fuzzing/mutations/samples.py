"""A model's files with a call of it, and damage to their bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any, Self

ONNX, SAVED = "model.onnx", "model.strop"
INTEGERS = [-2, -1, -1, 0, 0, 0, 1, 1, 2, 3, 4, 5, 7, 33, -100, 1000]
INTEGERS += [2**31 - 1, 2**31, -(2**31), 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]


@dataclass(frozen=True)
class Sample:
    history: str  # the seed's name, and what was done to it
    files: Mapping[str, bytes]  # by name; one is ONNX or SAVED
    arguments: Sequence[Any]

    def changed(self, how: str, name: str, content: bytes) -> Self:
        return replace(self, history=f"{self.history}, {how}", files={**self.files, name: content})


def damaged(sample: Sample, random: Random) -> Sample:
    """Return the sample with other bytes in one of its files."""
    name = random.choice(list(sample.files))
    data = bytearray(sample.files[name])
    at, length = random.randrange(len(data)), random.choice([1, 2, 4, 8, 32])
    match how := random.choice(["flip", "flip", "flip", "noise", "truncate", "cut", "splice"]):
        case "flip":
            data[at] ^= 1 << random.randrange(8)
        case "noise":
            data[at : at + length] = random.randbytes(length)
        case "truncate":
            del data[at:]
        case "cut":
            del data[at : at + length]
        case "splice":
            data[at : at + random.choice([0, length])] = data[random.randrange(len(data)) :][
                :length
            ]
    return sample.changed(f"{how} at {at} of {name}", name, bytes(data))
