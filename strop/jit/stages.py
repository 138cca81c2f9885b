"""The forms in which a compiled model can be printed."""

from enum import StrEnum


class Stage(StrEnum):
    STABLEHLO = "stablehlo"
    KERNELS = "kernels"
    LLVM = "llvm"
    ASM = "asm"
