import ctypes
import os
import platform

import pytest

from strop.errors import ModelError
from strop.lowering import target
from strop.lowering.llvm import toolchain
from strop.runtime.native.elf import Image

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it links only for that")

CALLER = """
@count = global i64 0
@table = constant [2 x ptr] [ptr @other, ptr @given]
@shared = external global i64
declare i64 @other(i64)
declare i64 @given(i64)
declare i32 @getpid()
define i64 @entry(i64 %n) {
  %old = atomicrmw add ptr @count, i64 1 monotonic
  %place = getelementptr ptr, ptr @table, i64 %n
  %function = load ptr, ptr %place
  %start = load i64, ptr @shared
  %first = call i64 %function(i64 %start)
  %pid = call i32 @getpid()
  %wide = zext i32 %pid to i64
  %sum = add i64 %first, %old
  %all = add i64 %sum, %wide
  ret i64 %all
}"""
CALLEE = """
@shared = global i64 100
define i64 @other(i64 %n) {
  %twice = mul i64 %n, 2
  ret i64 %twice
}"""
FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


def objects():
    return [toolchain.object_code(text, target.host()) for text in (CALLER, CALLEE)]


def test_objects_reach_each_other_their_imports_and_the_process():
    given = FUNCTION(lambda n: -n)
    image = Image(objects(), {"given": ctypes.cast(given, ctypes.c_void_p).value})
    entry = FUNCTION(image["entry"])
    assert [entry(n) - os.getpid() for n in (0, 1, 0)] == [200, -99, 202]


def test_what_cannot_be_linked_is_an_error():
    caller, callee = objects()
    with pytest.raises(ModelError, match="it needs 'given'"):
        Image([caller, callee], {})
    for damaged in (b"", callee[:100], b"MZ" + callee[2:]):
        with pytest.raises(ModelError, match="cannot link"):
            Image([damaged], {})
