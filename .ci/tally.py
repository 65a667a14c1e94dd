"""Sums up a run: tally.py STAGES FOLDER...

STAGES has a line "name status seconds" for each stage, and the folders hold JUnit files. Each test
case counts once, and a skipped one never as passed. A stage counts only if it failed.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "skipped" if case.find("skipped") is not None else "passed"


def main(stages: str, *folders: str) -> int:
    counts: Counter[str] = Counter()
    for report in sorted(file for folder in folders for file in Path(folder).rglob("*.xml")):
        for case in ElementTree.parse(report).iter("testcase"):
            result = outcome(case)
            counts[result] += 1
            if result != "passed":
                reason = next((part.get("message", "") for part in case), "")
                name = f"{case.get('classname')}.{case.get('name')}"
                print(f"{result}: {name}: {' '.join(reason.split())[:200]}")

    for name, status, seconds in (line.split() for line in Path(stages).read_text().splitlines()):
        print(f"{name:10} {'ok' if status == '0' else 'FAILED':7} {seconds:>5} s")
        counts["failed"] += status != "0"
    print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
