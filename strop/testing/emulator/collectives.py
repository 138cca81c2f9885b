"""The instructions that a warp's lanes carry out together, in LLVM IR after the vendors' manuals.

A lane puts its operands into its mailbox, and meets the others. After a matrix instruction it finds
its sums there. After an exchange it picks its result from `%offers`, which has 16 bytes a lane.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from .matrices import MATRIX_INSTRUCTIONS, TF32_BITS
from .state import FIRST_OF_WARPS, MAILBOX_BYTES, word


class Exchange(NamedTuple):
    offer: str  # code that leaves four words in %offer
    pick: str  # code that leaves the result in %r


def _offer(first: str, second: str = "0") -> str:
    return f"""%offer.0 = insertelement <4 x i32> zeroinitializer, i32 {first}, i32 0
        %offer = insertelement <4 x i32> %offer.0, i32 {second}, i32 1\n"""


def _from_source(result: str = "%r", position: str = "0") -> str:
    return f"""%offered = getelementptr [4 x i32], ptr %offers, i32 %source, i32 {position}
        {result} = load i32, ptr %offered\n"""


# PTX ISA, shfl.sync.bfly: a lane outside the segment or past the clamp keeps its own value.
_BUTTERFLY = f"""%distance = and i32 %a2, 31
    %partner = xor i32 %lane, %distance
    %segment = lshr i32 %a3, 8
    %base = and i32 %lane, %segment
    %within = xor i32 %segment, 31
    %clamp = and i32 %a3, %within
    %bits = or i32 %base, %clamp
    %limit = and i32 %bits, 31
    %is_reached = icmp ule i32 %partner, %limit
    %source = select i1 %is_reached, i32 %partner, i32 %lane
    {_from_source()}"""

# CDNA ISA, DS_SWIZZLE_B32 in its bit mode, which works within each 32 lanes.
_SWIZZLE = f"""%or_mask = lshr i32 %a1, 5
    %xor_mask = lshr i32 %a1, 10
    %kept = and i32 %lane, %a1
    %set = or i32 %kept, %or_mask
    %flipped = xor i32 %set, %xor_mask
    %within = and i32 %flipped, 31
    %half = and i32 %lane, 32
    %source = or i32 %half, %within
    {_from_source()}"""

# CDNA ISA, DS_BPERMUTE_B32: each lane names its source by a byte address.
_BACKWARD_PERMUTE = f"""%named = lshr i32 %a0, 2
    %source = and i32 %named, %last_lane
    {_from_source()}"""

# cl_khr_subgroup_shuffle: the result is undefined for a lane beyond the subgroup.
_SHUFFLE_XOR = f"""%partner = xor i32 %lane, %a1
    %is_reached = icmp ule i32 %partner, %last_lane
    %source = and i32 %partner, %last_lane
    {_from_source("%theirs")}
    %r = select i1 %is_reached, i32 %theirs, i32 -1"""


def _swap_rows(row: int) -> Exchange:
    """CDNA 4 ISA, V_PERMLANE16_SWAP_B32 and V_PERMLANE32_SWAP_B32.

    The odd rows of the first operand change places with the even rows of the second.
    """
    pick = f"""%source = xor i32 %lane, {row}
        %is_odd = icmp ult i32 %source, %lane
        %position = zext i1 %is_odd to i32
        {_from_source("%theirs", "%position")}
        %r0 = select i1 %is_odd, i32 %theirs, i32 %a0
        %r1 = select i1 %is_odd, i32 %a1, i32 %theirs
        %begun = insertvalue {{i32, i32}} poison, i32 %r0, 0
        %r = insertvalue {{i32, i32}} %begun, i32 %r1, 1"""
    return Exchange(_offer("%a0", "%a1"), pick)


def _load_matrices(is_transposed: bool) -> Exchange:
    """PTX ISA, ldmatrix.x4: each lane reads one `%row` of four 8x8 matrices.

    From each matrix, four lanes in turn get two neighbours in a row, or else in a column.
    """
    row_step, column_step = (1, 8) if is_transposed else (8, 1)
    pick = f"""%quad = lshr i32 %lane, 2
        %in_quad = and i32 %lane, 3
        %down = mul i32 %quad, {row_step}
        %across = mul i32 %in_quad, {2 * column_step}
        %element = add i32 %down, %across
        %start = getelementptr i16, ptr %offers, i32 %element\n"""
    for n in range(8):
        distance = n // 2 * 64 + n % 2 * column_step
        pick += f"""%from{n} = getelementptr i16, ptr %start, i32 {distance}
            %element{n} = load i16, ptr %from{n}
            %to{n} = getelementptr i16, ptr %mailbox, i32 {n}
            store i16 %element{n}, ptr %to{n}\n"""
    pick += "%r = load {i32, i32, i32, i32}, ptr %mailbox"
    return Exchange("%offer = load <4 x i32>, ptr %row, align 1\n", pick)


_EXCHANGES = {
    "nvvm.shfl.sync.bfly.i32": Exchange(_offer("%a1"), _BUTTERFLY),
    "nvvm.ldmatrix.sync.aligned.m8n8.x4.b16": _load_matrices(is_transposed=False),
    "nvvm.ldmatrix.sync.aligned.m8n8.x4.trans.b16": _load_matrices(is_transposed=True),
    "amdgcn.ds.swizzle": Exchange(_offer("%a0"), _SWIZZLE),
    "amdgcn.ds.bpermute": Exchange(_offer("%a1"), _BACKWARD_PERMUTE),
    "amdgcn.permlane16.swap": _swap_rows(16),
    "amdgcn.permlane32.swap": _swap_rows(32),
    "opencl.sub_group_shuffle_xor": Exchange(_offer("%a0"), _SHUFFLE_XOR),
}
WARP_INSTRUCTIONS = (*_EXCHANGES, *MATRIX_INSTRUCTIONS)


def to_mailbox(values: Sequence[tuple[str, str]]) -> str:
    """Return code that finds `%thread` and its `%mailbox`, and packs types and values into it."""
    packed = f"<{{{', '.join(kind for kind, _ in values)}}}>"
    return f"""%thread = load i64, ptr {word("thread")}
        %mailboxes = load ptr, ptr {word("mailboxes")}
        %mailbox = getelementptr [{MAILBOX_BYTES} x i8], ptr %mailboxes, i64 %thread
        """ + "".join(
        f"""%slot{n} = getelementptr {packed}, ptr %mailbox, i32 0, i32 {n}
        store {kind} {value}, ptr %slot{n}, align 1\n"""
        for n, (kind, value) in enumerate(values)
    )


def meeting(name: str, result: str, types: Sequence[str], wave: int) -> tuple[str, str]:
    """Return an instruction's body, and the constants that it needs."""
    state = FIRST_OF_WARPS + WARP_INSTRUCTIONS.index(name)
    if name in MATRIX_INSTRUCTIONS:
        return _product(name, state, result, types), _table(name)
    lanes, (offer, pick) = 32 if name.startswith("nvvm") else wave, _EXCHANGES[name]
    body = f"""{offer}{to_mailbox([("<4 x i32>", "%offer")])}
        call void @meet(i32 {state}, i64 {lanes}, ptr null)
        %first = and i64 %thread, {-lanes}
        %offers = getelementptr <4 x i32>, ptr @board, i64 %first
        %last_lane = sub i32 {lanes}, 1
        %narrow_thread = trunc i64 %thread to i32
        %lane = and i32 %narrow_thread, %last_lane
        {pick}"""
    return body, ""


@cache
def _table(name: str) -> str:
    table = MATRIX_INSTRUCTIONS[name].table().tobytes()
    text = "".join(f"\\{byte:02x}" for byte in table)
    return f'@table.{name} = private constant [{len(table)} x i8] c"{text}", align 16\n'


def _product(name: str, state: int, result: str, types: Sequence[str]) -> str:
    instruction = MATRIX_INSTRUCTIONS[name]
    in_a, in_b, in_c = instruction.counts
    # NVIDIA's operands are single registers, and AMD's whole vectors.
    first_sum = len(types) - in_c if name.startswith("nvvm") else 2
    operands = [(kind, f"%a{n}") for n, kind in enumerate(types)]
    sums = operands[first_sum:] if name.startswith("nvvm") else [operands[2]]
    count = in_a + in_b
    floats, words = f"<{count} x float>", f"<{count} x i32>"
    widening = {
        "float16": f"""%narrow = load <{count} x half>, ptr %factors, align 1
            %wide = fpext <{count} x half> %narrow to {floats}""",
        "bfloat16": f"""%narrow = load <{count} x i16>, ptr %factors, align 1
            %low = zext <{count} x i16> %narrow to {words}
            %high = shl {words} %low, splat (i32 16)
            %wide = bitcast {words} %high to {floats}""",
        "float32": f"""%all = load {words}, ptr %factors, align 1
            %kept = and {words} %all, splat (i32 {TF32_BITS if instruction.is_tf32 else -1})
            %wide = bitcast {words} %kept to {floats}""",
    }[instruction.dtype.name]
    return f"""{to_mailbox([*sums, *operands[:first_sum]])}
        %factors = getelementptr float, ptr %mailbox, i32 {in_c}
        {widening}
        store {floats} %wide, ptr %factors, align 4
        call void @meet(i32 {state}, i64 {instruction.lanes}, ptr @table.{name})
        %r = load {result}, ptr %mailbox, align 4"""
