"""Counts the instructions of the aarch64 workloads under qemu-user, and prints the tables.

benchmarks/arm/count.sh calls it, with benchmarks/ on PYTHONPATH.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from report import OURS, table, with_sections

INSTRUCTION_BYTES = 4


@dataclass
class Block:
    """Instructions that run one after the other."""

    runs: int
    code: bytes

    def instructions(self) -> int:
        return self.runs * len(self.code) // INSTRUCTION_BYTES

    def vector_instructions(self) -> int:
        """Bits 26 and 27 are set in exactly those that compute on, load or store a V register."""
        top_bytes = self.code[INSTRUCTION_BYTES - 1 :: INSTRUCTION_BYTES]
        return self.runs * sum(byte & 0x0C == 0x0C for byte in top_bytes)


@dataclass
class Work:
    section: str
    title: str
    size: int
    contenders: dict[str, list[Block]] = field(default_factory=dict)

    def count(self, contender: str) -> float:
        return sum(block.instructions() for block in self.contenders[contender]) / self.size

    def vector_share(self, contender: str) -> float:
        vector = sum(block.vector_instructions() for block in self.contenders[contender])
        return vector / self.size / self.count(contender)


def parse(printed: str) -> list[Work]:
    """Reads the lines of the workloads and of the plugin, which share their output."""
    works: list[Work] = []
    blocks: list[Block] = []
    for line in printed.splitlines():
        match line.split("\t"):
            case ["work", section, title, size]:
                works.append(Work(section, title, int(size)))
            case ["contender", name]:
                blocks = works[-1].contenders[name] = []
            case ["block", runs, code]:
                blocks.append(Block(int(runs), bytes.fromhex(code)))
            case _:
                sys.exit(f"the workloads printed an unknown line: {line}")
    return works


def measure(folder: Path, processor: str, only: str) -> list[Work]:
    emulator = ["qemu-aarch64", "-cpu", processor, "-plugin", str(folder / "block_counter.so")]
    emulator += ["-E", "TBUF_THREADS=1", "-E", "OMP_NUM_THREADS=1"]
    command = [*emulator, str(folder / "workloads"), only]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(f"the workloads failed on {processor}")
    known, *works = parse(done.stdout)
    if abs(known.count(OURS) - 1) > 0.001:
        sys.exit(f"a loop of known length was counted as {known.count(OURS)} times that")
    return works or sys.exit(f"no work's title matches {only}")


def figure(count: float) -> str:
    return f"{count:.{2 if count < 10 else 1}f}"


def peer_cell(work: Work, peer: str) -> str:
    if peer not in work.contenders:
        return ""
    return figure(work.count(peer)) + (", scalar" if work.vector_share(peer) < 0.1 else "")


def ours_cell(work: Work) -> str:
    """It is bold if a peer takes fewer."""
    ours = figure(work.count(OURS))
    return ours if min(work.contenders, key=work.count) == OURS else f"**{ours}**"


def tables(works: list[Work]) -> dict[str, str]:
    made = {}
    for section, group in groupby(works, key=lambda work: work.section):
        listed = list(group)
        peers = sorted({name for work in listed for name in work.contenders} - {OURS})
        rows = [
            [work.title, ours_cell(work), f"{work.vector_share(OURS):.0%}"]
            + [peer_cell(work, peer) for peer in peers]
            for work in listed
        ]
        made[section] = table(["Instructions for each byte", OURS, "Of which vector", *peers], rows)
    return made


def disassembled(code: bytes) -> str:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(code)
        objdump = ["aarch64-linux-gnu-objdump", "-D", "-b", "binary", "-m", "aarch64"]
        plain = ["--no-addresses", "--no-show-raw-insn"]
        listing = subprocess.check_output([*objdump, *plain, file.name], text=True)
    return listing.partition("<.data>:\n")[2]


def print_hot_blocks(work: Work) -> None:
    """Prints our blocks that have a fiftieth of the instructions or more."""
    total = work.count(OURS)
    print(f"==== {work.title}: {figure(total)} instructions for each byte")
    for block in work.contenders[OURS]:
        share = block.instructions() / work.size / total
        if share >= 0.02:
            print(f"{share:.0%}, in {block.runs} runs\n{disassembled(block.code)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/arm/count.sh", description=__doc__)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--cpu", default="cortex-a53", help="one of `qemu-aarch64 -cpu help`")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="REGEX", help="count the works so titled")
    choice.add_argument("--blocks", metavar="REGEX", help="disassemble those works' hot blocks")
    choice.add_argument("--update-docs", action="store_true", help="write docs/arm.md's tables")
    arguments = parser.parse_args()

    if arguments.blocks is not None:
        for work in measure(arguments.folder, arguments.cpu, arguments.blocks):
            print_hot_blocks(work)
        return
    sections = tables(measure(arguments.folder, arguments.cpu, arguments.only))
    print("\n\n".join(sections.values()))
    if arguments.update_docs:
        page = Path("docs/arm.md")
        page.write_text(with_sections(page.read_text(), sections))


if __name__ == "__main__":
    main()
