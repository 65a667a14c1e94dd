"""The registers and memories of some blocks' threads. Each array has one value for a thread."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

BLOCK_THREADS = 256
WARP_THREADS = 32
WORD = 0xFFFFFFFF

# Where sm_90's code looks in constant bank 0.
STACK_TOP_AT = 0x28
ARGUMENTS_ADDRESS_AT = 0x198
ARGUMENTS_AT = 0x210

ARGUMENTS_ADDRESS = 1 << 60
SHARED_BYTES = 1 << 16
STACK_BYTES = 256


def next_register(name: str, by: int) -> str:
    prefix = name.rstrip("0123456789")
    return name if name.endswith("RZ") else f"{prefix}{int(name[len(prefix) :]) + by}"


class Threads:
    """Operands are read and written for the threads in `active`. Words are held as uint64."""

    def __init__(
        self, blocks: Values, arguments: bytes, jump_tables: bytes, addresses: Values, data: Values
    ) -> None:
        self.count = len(blocks) * BLOCK_THREADS
        self.active: Values = np.arange(self.count)
        self.registers: dict[str, Values] = defaultdict(lambda: np.zeros(self.count, np.uint64))
        self.registers["SR_TID.X"] += self.active.astype(np.uint64) % BLOCK_THREADS
        self.registers["SR_CTAID.X"] += np.repeat(blocks.astype(np.uint64), BLOCK_THREADS)
        self.registers["PT"] += 1
        self.registers["UPT"] += 1

        bank = bytearray(ARGUMENTS_AT) + arguments
        bank[STACK_TOP_AT : STACK_TOP_AT + 4] = STACK_BYTES.to_bytes(4, "little")
        bank[ARGUMENTS_ADDRESS_AT : ARGUMENTS_ADDRESS_AT + 8] = ARGUMENTS_ADDRESS.to_bytes(
            8, "little"
        )
        self.banks = {0: np.frombuffer(bank, np.uint8), 2: np.frombuffer(jump_tables, np.uint8)}
        self.shared = np.zeros(len(blocks) * SHARED_BYTES, np.uint8)
        self.stacks = np.zeros(self.count * STACK_BYTES, np.uint8)
        # Global memory has only the bytes that were recorded, and the arguments.
        own = np.arange(len(arguments), dtype=np.uint64) + ARGUMENTS_ADDRESS
        self.addresses = np.concatenate([addresses, own])
        self.data = np.concatenate([data, np.frombuffer(arguments, np.uint8)])

    def constant(self, value: int) -> Values:
        return np.full(len(self.active), value % (1 << 64), np.uint64)

    def word(self, operand: str) -> Values:
        """A negated register may be 2^32, which gives a subtraction its carry."""
        if re.match(r"-?0x", operand):
            return self.constant(int(operand, 16) & WORD)
        if operand[0] in "-~":
            return (self.word(operand[1:]) ^ WORD) + (operand[0] == "-")
        if operand.startswith("c["):
            return self.load(operand, 4)[0]
        return self.registers[operand][self.active]

    def signed(self, operand: str) -> Values:
        return self.word(operand).astype(np.int32).astype(np.int64)

    def pair(self, operand: str) -> Values:
        if operand[0] == "-":
            return -self.pair(operand[1:])
        return np.asarray(self.word(operand) | self.word(next_register(operand, 1)) << 32)

    def real(self, operand: str) -> Values:
        if operand[0] == "-":
            return -self.real(operand[1:])
        if operand[0] == "|":
            return np.abs(self.real(operand.strip("|")))
        if operand[0] in "RUc":
            return self.word(operand).astype(np.uint32).view(np.float32)
        return np.full(len(self.active), float(operand.replace("QNAN", "nan")), np.float32)

    def holds(self, predicate: str) -> Values:
        return np.asarray(self.word(predicate.lstrip("!")) != predicate.startswith("!"))

    def put(self, register: str, values: Values) -> None:
        if values.dtype == np.float32:
            values = values.view(np.uint32)
        if not register.endswith(("RZ", "PT")):
            self.registers[register][self.active] = values.astype(np.uint64) & WORD

    def put_pair(self, register: str, values: Values) -> None:
        self.put(register, values)
        self.put(next_register(register, 1), values >> 32)

    def address(self, operand: str) -> Values:
        terms = operand[operand.rindex("[") + 1 : -1].split("+")
        total = self.constant(0)
        for term in terms:
            if "0x" in term:
                total += self.constant(int(term, 16))
            else:
                total += self.pair(term[:-3]) if term.endswith(".64") else self.word(term)
        return total if ".64" in operand else total & WORD

    def locate(self, operand: str, size: int, space: str) -> tuple[Values, Values]:
        """Gives a memory, and the indices in it of each thread's bytes."""
        address = self.address(operand)
        if (address % size).any():
            raise RuntimeError(f"{operand} is not aligned to {size} bytes")
        each = address[:, None] + np.arange(size, dtype=np.uint64)
        thread = self.active.astype(np.uint64)[:, None]
        if space == "constant":
            return self.banks[int(operand[2 : operand.index("]")], 16)], each
        if space == "shared":
            return self.shared, each + thread // BLOCK_THREADS * SHARED_BYTES
        if space == "stack":
            return self.stacks, each + thread * STACK_BYTES
        indices = np.searchsorted(self.addresses, each) % len(self.addresses)
        if (self.addresses[indices] != each).any():
            raise RuntimeError(f"{operand} reaches memory that the kernel's source did not")
        return self.data, indices

    def load(self, operand: str, size: int, space: str = "constant") -> list[Values]:
        memory, indices = self.locate(operand, size, space)
        return list(memory[indices].view(f"<u{min(size, 4)}").astype(np.uint64).T)

    def store(self, operand: str, size: int, space: str, words: list[Values]) -> None:
        memory, indices = self.locate(operand, size, space)
        memory[indices] = np.stack(words, axis=1).astype("<u4").view(np.uint8)[:, :size]
