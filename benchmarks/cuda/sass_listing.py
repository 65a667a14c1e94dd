"""Reads the kernels out of nvdisasm's listing."""

import re
from dataclasses import dataclass, field

INSTRUCTION_BYTES = 16


@dataclass(frozen=True)
class Instruction:
    """`@!P0 SHF.R.U32 R1, R2, 0x4, RZ` has a guard, a name, two modifiers and four operands."""

    guard: str
    name: str
    modifiers: tuple[str, ...]
    operands: tuple[str, ...]

    @staticmethod
    def parse(text: str) -> "Instruction":
        words = re.sub(r"\(\*.*\*\)|\.reuse|desc\[\w+\]|[`(),]", " ", text).split()
        guard = words.pop(0)[1:] if words[0].startswith("@") else "PT"
        name, *modifiers = words[0].split(".")
        return Instruction(guard, name, tuple(modifiers), tuple(words[1:]))


@dataclass
class Kernel:
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    jump_tables: bytearray = field(default_factory=bytearray)  # This is constant bank 2.


def read_kernels(listing: str) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = {}
    for section in listing.split("\t.section\t")[1:]:
        if not (title := re.match(r"\.(text|nv\.constant2)\.(\w+)", section)):
            continue
        kernel = kernels.setdefault(title[2], Kernel())
        for line in section.splitlines():
            if title[1] != "text":
                if ".byte" in line:
                    kernel.jump_tables += bytes.fromhex("".join(re.findall(r"0x(\w\w)", line)))
            elif label := re.fullmatch(r"(\S+):", line):
                kernel.labels[label[1]] = len(kernel.instructions)
            elif code := re.match(r"\s+/\*\w+\*/(.*);", line):
                kernel.instructions.append(Instruction.parse(code[1]))
    return kernels
