"""What the sm_90 instructions that the benchmark's rows execute do, apart from branches.

NVIDIA publishes only their names. The count trusts these meanings because a run must end with the
bytes that the kernels' source wrote on the host.
"""

import operator
import re
from collections.abc import Callable

import numpy as np
from sass_listing import Instruction
from sass_threads import WORD, Threads, Values, next_register

Modifiers = tuple[str, ...]
OPERATIONS: dict[str, Callable[..., None]] = {}
SPACES = {"C": "constant", "S": "shared", "L": "stack", "G": "global", "": "global"}
COMPARISONS = {
    name.upper(): getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")
}
JOINS = {"AND": operator.and_, "OR": operator.or_, "XOR": operator.xor}


def execute(threads: Threads, instruction: Instruction) -> None:
    name = instruction.name.removeprefix("U")  # The uniform unit's instructions mean the same.
    if name not in OPERATIONS:
        raise RuntimeError(f"sass_operations.py does not know {instruction.name}")
    OPERATIONS[name](threads, instruction.modifiers, *instruction.operands)


def operation(names: str) -> Callable[[Callable[..., None]], None]:
    return lambda function: OPERATIONS.update(dict.fromkeys(names.split(), function))


def chosen(table: dict[str, Callable[..., Values]], how: Modifiers) -> Callable[..., Values]:
    return next(table[modifier] for modifier in how if modifier in table)


# ---- Moving ----


@operation("NOP BSSY BSYNC BREAK WARPSYNC DEPBAR LDGDEPBAR")
def do_nothing(t: Threads, how: Modifiers, *operands: str) -> None:
    pass


@operation("MOV S2R S2UR R2UR")
def move(t: Threads, how: Modifiers, to: str, a: str) -> None:
    t.put(to, t.word(a))


@operation("CS2R")
def clear_pair(t: Threads, how: Modifiers, to: str, zero: str) -> None:
    t.put_pair(to, t.word(zero))


@operation("SEL")
def select(t: Threads, how: Modifiers, to: str, a: str, b: str, first: str) -> None:
    t.put(to, np.where(t.holds(first), t.word(a), t.word(b)))


@operation("FSEL")
def select_real(t: Threads, how: Modifiers, to: str, a: str, b: str, first: str) -> None:
    t.put(to, np.where(t.holds(first), t.real(a), t.real(b)))


@operation("PRMT")
def pick_bytes(t: Threads, how: Modifiers, to: str, low: str, which: str, high: str) -> None:
    both = t.word(low) | t.word(high) << 32
    result = t.constant(0)
    for index in range(4):
        digit = t.word(which) >> 4 * index
        byte = both >> 8 * (digit & 7) & 0xFF
        result |= np.where(digit & 8, (byte >> 7) * 0xFF, byte) << 8 * index
    t.put(to, result)


def access_size(how: Modifiers) -> int:
    widths = (re.fullmatch(r"[US]?(\d+)", modifier) for modifier in how)
    return next((int(width[1]) // 8 for width in widths if width), 4)


def add_accesses(letter: str, space: str) -> None:
    @operation(f"LD{letter}")
    def load(t: Threads, how: Modifiers, to: str, at: str) -> None:
        size = access_size(how)
        for index, word in enumerate(t.load(at, size, space)):
            is_signed = "S8" in how or "S16" in how
            t.put(next_register(to, index), word.astype(f"i{size}") if is_signed else word)

    @operation(f"ST{letter}")
    def store(t: Threads, how: Modifiers, at: str, a: str) -> None:
        size = access_size(how)
        t.store(at, size, space, [t.word(next_register(a, i)) for i in range(max(size // 4, 1))])


for each in SPACES.items():
    add_accesses(*each)


@operation("LDGSTS")
def copy_to_shared(t: Threads, how: Modifiers, to: str, at: str) -> None:
    t.store(to, access_size(how), "shared", t.load(at, access_size(how), "global"))


# ---- Integers ----


def split_carries(operands: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """The carries that go out, the numbers, and the carries that come in."""
    numbers = [i for i, operand in enumerate(operands) if "P" not in operand]
    first, end = numbers[0], numbers[-1] + 1
    return list(operands[:first]), list(operands[first:end]), list(operands[end:])


def put_sum(t: Threads, to: str, terms: list[Values], outs: list[str], ins: list[str]) -> None:
    total = sum(terms + [t.holds(carry) for carry in ins], t.constant(0))
    t.put(to, total)
    for index, carry in enumerate(outs):
        t.put(carry, total >> 32 > index)


def integer(t: Threads, how: Modifiers, operand: str) -> Values:
    return t.word(operand) & WORD if "U32" in how else t.signed(operand)


@operation("IADD3 VIADD")
def add(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    outs, numbers, ins = split_carries(operands)
    put_sum(t, to, [t.word(number) for number in numbers], outs, ins)


@operation("LEA")
def shift_and_add(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    outs, (a, b, *high, places), ins = split_carries(operands)
    whole = t.signed(a).astype(np.uint64) if "SX32" in how else t.word(a) & WORD
    if high:
        whole |= t.word(high[0]) << 32
    shifted = whole << t.word(places) >> (32 if "HI" in how else 0)
    put_sum(t, to, [shifted & WORD, t.word(b)], outs, ins)


@operation("IMAD")
def multiply_and_add(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    outs, (a, b, c), ins = split_carries(operands)
    product = (integer(t, how, a) * integer(t, how, b)).astype(np.uint64)
    if "WIDE" not in how and "HI" not in how:
        return put_sum(t, to, [product & WORD, t.word(c)], outs, ins)
    total = sum([t.pair(c)] + [t.holds(carry) for carry in ins], product)
    for carry in outs:
        t.put(carry, total < product)
    return t.put_pair(to, total) if "WIDE" in how else t.put(to, total >> 32)


@operation("IDP")
def dot(t: Threads, how: Modifiers, to: str, a: str, b: str, c: str) -> None:
    """It multiplies two 16-bit numbers by two bytes."""
    halves, octets = (kind.replace("S", "int").replace("U", "uint") for kind in how[2:])
    first = t.word(b) >> (16 if "HI" in how else 0)
    terms = [
        (t.word(a) >> 16 * i).astype(halves).astype(np.int64) * (first >> 8 * i).astype(octets)
        for i in range(2)
    ]
    t.put(to, sum(terms, t.signed(c)))


@operation("IABS")
def magnitude(t: Threads, how: Modifiers, to: str, a: str) -> None:
    t.put(to, np.abs(t.signed(a)))


@operation("VIMNMX VIADDMNMX")
def limit(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    *terms, bound, least = operands
    value = sum((t.word(term) for term in terms), t.constant(0)).astype(
        "u4" if "U32" in how else "i4"
    )
    other = integer(t, how, bound)
    result = np.where(t.holds(least), np.minimum(value, other), np.maximum(value, other))
    t.put(to, np.maximum(result, 0) if "RELU" in how else result)


@operation("SHF")
def funnel_shift(t: Threads, how: Modifiers, to: str, low: str, by: str, high: str) -> None:
    width = 64 if "U64" in how or "S64" in how else 32
    places = t.word(by) % width if "W" in how else np.minimum(t.word(by), width)
    whole = t.word(low) | t.word(high) << 32
    if "S32" in how or "S64" in how:
        whole, places = whole.astype(np.int64), places.astype(np.int64)
    shifted = whole << places if "L" in how else whole >> places
    t.put(to, shifted >> 32 if "HI" in how else shifted)


@operation("SGXT")
def extend(t: Threads, how: Modifiers, to: str, a: str, width: str) -> None:
    kind = "u8" if "U32" in how else "i8"
    spare = 64 - t.word(width).astype(kind)
    t.put(to, t.word(a).astype(kind) << spare >> spare)


def look_up(table: str, a: Values, b: Values, c: Values) -> Values:
    result = np.zeros_like(a)
    for row in range(8):
        if int(table, 16) >> row & 1:
            result |= (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
    return result


@operation("LOP3")
def logic(t: Threads, how: Modifiers, *operands: str) -> None:
    *is_nonzero, to, a, b, c, table, _ = operands
    result = look_up(table, t.word(a), t.word(b), t.word(c)) & WORD
    t.put(to, result)
    for predicate in is_nonzero:
        t.put(predicate, result != 0)


# ---- Predicates ----


@operation("PLOP3")
def predicate_logic(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    _, a, b, c, table, _ = operands
    t.put(to, look_up(table, t.holds(a), t.holds(b), t.holds(c)))


@operation("P2R")
def save_predicates(t: Threads, how: Modifiers, to: str, _: str, a: str, mask: str) -> None:
    bits = sum((t.word(f"P{i}") << i for i in range(7)), t.constant(0))
    t.put(to, bits & t.word(mask) | t.word(a) & ~t.word(mask))


@operation("ISETP")
def compare(t: Threads, how: Modifiers, to: str, *operands: str) -> None:
    _, a, b, other, *low_half = operands
    left, right = integer(t, how, a), integer(t, how, b)
    result = COMPARISONS[how[0]](left, right)
    if low_half:
        result = np.where(left == right, t.holds(low_half[0]), result)
    t.put(to, chosen(JOINS, how)(result, t.holds(other)))


@operation("FSETP")
def compare_reals(t: Threads, how: Modifiers, to: str, _: str, a: str, b: str, other: str) -> None:
    unordered = np.isnan(t.real(a)) | np.isnan(t.real(b))
    ordered = how[0] != "NAN" and COMPARISONS[how[0][:2]](t.real(a), t.real(b))
    t.put(to, chosen(JOINS, how)(np.where(unordered, len(how[0]) == 3, ordered), t.holds(other)))


# ---- Floats ----


def rounded(how: Modifiers, exact: Values) -> Values:
    nearest = exact.astype(np.float32)
    for mode, is_past, towards in (("RM", operator.gt, -np.inf), ("RP", operator.lt, np.inf)):
        if mode in how:
            return np.where(is_past(nearest, exact), np.nextafter(nearest, towards), nearest)
    return nearest


def rounded_sum(how: Modifiers, a: Values, b: Values) -> Values:
    """The float64 sum is made odd if it is inexact, so that the result is rounded only once."""
    total = a.astype(np.float64) + b
    part = total - a
    error = (a - (total - part)) + (b - part)
    is_even = total.view(np.uint64) & 1 == 0
    needs_step = is_even & (error != 0) & np.isfinite(total)
    return rounded(how, np.where(needs_step, np.nextafter(total, error * np.inf), total))


@operation("FADD")
def add_reals(t: Threads, how: Modifiers, to: str, a: str, b: str) -> None:
    t.put(to, rounded_sum(how, t.real(a), t.real(b)))


@operation("FMUL")
def multiply_reals(t: Threads, how: Modifiers, to: str, a: str, b: str) -> None:
    t.put(to, t.real(a) * t.real(b))


@operation("FFMA")
def fuse(t: Threads, how: Modifiers, to: str, a: str, b: str, c: str) -> None:
    t.put(to, rounded_sum(how, t.real(a).astype(np.float64) * t.real(b), t.real(c)))


@operation("FMNMX")
def limit_real(t: Threads, how: Modifiers, to: str, a: str, b: str, least: str) -> None:
    both = t.real(a), t.real(b)
    t.put(to, np.where(t.holds(least), np.fmin(*both), np.fmax(*both)))


@operation("MUFU")
def reciprocal(t: Threads, how: Modifiers, to: str, a: str) -> None:
    t.put(to, chosen({"RCP": np.reciprocal}, how)(t.real(a)))


@operation("I2F I2FP")
def to_real(t: Threads, how: Modifiers, to: str, a: str) -> None:
    whole = t.pair(a) if "U64" in how else integer(t, how, a)
    t.put(to, rounded(how, whole.astype(np.longdouble)))


@operation("F2I")
def to_integer(t: Threads, how: Modifiers, to: str, a: str) -> None:
    rounding = chosen({"TRUNC": np.trunc, "FLOOR": np.floor, "NTZ": np.rint}, how)
    whole = rounding(np.nan_to_num(t.real(a)).astype(np.longdouble))
    limits = np.iinfo("u8" if "U64" in how else "u4" if "U32" in how else "i4")
    (t.put_pair if "U64" in how else t.put)(
        to, whole.clip(limits.min, limits.max).astype(limits.dtype)
    )


@operation("F2F")
def narrow(t: Threads, how: Modifiers, to: str, a: str) -> None:
    if how[1] == "F64":
        return t.put(to, t.pair(a).view(np.float64).astype(np.float32))
    return t.put(to, t.real(a).astype(np.float16).view(np.uint16))


@operation("HADD2")
def from_half(t: Threads, how: Modifiers, to: str, zero: str, a: str) -> None:
    register, halves = a.split(".")
    half = t.word(register) >> (16 if halves == "H1_H1" else 0)
    t.put(to, half.astype(np.uint16).view(np.float16).astype(np.float32))


@operation("HFMA2")
def move_halves(t: Threads, how: Modifiers, to: str, a: str, b: str, high: str, low: str) -> None:
    """The compiler sets a register to a constant with it."""
    t.put(to, t.constant(int(np.array([float(low), float(high)], "<f2").view("<u4")[0])))
