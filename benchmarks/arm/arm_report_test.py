"""The report turns the blocks that ran into counts for each byte."""

from arm_report import parse, tables

LOAD_VECTOR = "0000c03d"  # ldr q0, [x0]
ADD_VECTORS = "0084204e"  # add v0.16b, v0.16b, v0.16b
LOAD_BYTE = "01004039"  # ldrb w1, [x0]
BRANCH = "c1ffff54"  # b.ne


def test_the_table_has_counts_shares_and_marks():
    printed = [
        "work\tcopies\tWon\t160",
        "contender\ttensorbuf",
        f"block\t10\t{LOAD_VECTOR}{ADD_VECTORS}{BRANCH}",
        f"block\t10\t{BRANCH}",
        "contender\toneDNN",
        f"block\t160\t{LOAD_BYTE}{BRANCH}",
        "work\tcopies\tLost\t10",
        "contender\ttensorbuf",
        f"block\t120\t{ADD_VECTORS}",
        "contender\tlibyuv",
        f"block\t5\t{ADD_VECTORS}",
    ]
    assert tables(parse("\n".join(printed)))["copies"].splitlines() == [
        "| Instructions for each byte | tensorbuf | Of which vector | libyuv | oneDNN |",
        "| --- | --- | --- | --- | --- |",
        "| Won | 0.25 | 50% |  | 2.00, scalar |",
        "| Lost | **12.0** | 100% | 0.50 |  |",
    ]
