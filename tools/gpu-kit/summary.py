"""Counts what each of the GPU kit's checks passed, failed and skipped, and gives the run's exit status."""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

PASSED, FAILED, RAN_NOTHING = "passed", "FAILED", "RAN NOTHING"
OUT_OF_TIME = (124, 137)
PYTEST_FOUND_NO_TEST = 5


@dataclass
class Counts:
    passed: int = 0
    failed: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason

    def add(self, other: "Counts") -> None:
        self.passed += other.passed
        self.failed += other.failed
        self.skipped += other.skipped

    def __str__(self) -> str:
        return f"{self.passed} passed, {self.failed} failed, {self.skipped.total()} skipped"


def read_junit(text: str) -> Counts:
    """Of pytest or GoogleTest. The latter puts a file and a line before a reason."""
    counts = Counts()
    for case in ElementTree.fromstring(text).iter("testcase"):
        skipped = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            counts.failed += 1
        elif skipped is not None:
            counts.skipped[skipped.get("message", "").strip().rpartition("\n")[2]] += 1
        # The test that an interrupt cut short has no name.
        elif case.get("name") and case.get("status") != "notrun":
            counts.passed += 1
    return counts


def judge(status: int, counts: Counts | None) -> str:
    """A benchmark has no counts."""
    if counts is None:
        return PASSED if status == 0 else FAILED
    if counts.failed or status not in (0, PYTEST_FOUND_NO_TEST):
        return FAILED
    return PASSED if counts.passed else RAN_NOTHING


def report_check(line: str, totals: Counts) -> str:
    name, status, seconds, junit, reason_to_skip = line.split("\t")
    if reason_to_skip:
        print(f"{name}: {RAN_NOTHING}, since {reason_to_skip}")
        return RAN_NOTHING
    text = Path(junit).read_text()
    counts = read_junit(text) if text else None
    verdict = judge(int(status), counts)
    late = " (out of time)" if int(status) in OUT_OF_TIME else ""
    print(f"{name}: {verdict}{late} in {seconds} s" + (f"; tests: {counts}" if counts else ""))
    if counts:
        totals.add(counts)
        for reason, count in counts.skipped.most_common():
            print(f"    {count} skipped: {reason}")
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument(
        "checks", type=Path, help="a line for each: name, status, seconds, JUnit file, reason to skip"
    )
    arguments = parser.parse_args()

    totals = Counts()
    verdicts = Counter(report_check(line, totals) for line in arguments.checks.read_text().splitlines())
    print(f"checks: {verdicts[PASSED]} passed, {verdicts[FAILED]} failed, {verdicts[RAN_NOTHING]} ran nothing")
    print(f"their tests: {totals}")
    is_incomplete = verdicts[RAN_NOTHING] or not verdicts
    status, verdict = (1, "FAILED") if verdicts[FAILED] else (3, "INCOMPLETE") if is_incomplete else (0, "PASSED")
    if arguments.device.startswith("ptxsim"):
        print(f"REHEARSAL {verdict} on {arguments.device}. No GPU ran this, and nothing was measured.")
    else:
        print(f"{verdict} on {arguments.device}")
    return status


if __name__ == "__main__":
    sys.exit(main())
