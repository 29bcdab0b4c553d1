"""Prints how many tests of a JUnit report passed, failed and were skipped."""
import sys
from collections import Counter
from xml.etree import ElementTree


def main(path: str) -> None:
    # A test that fails and then also breaks in its teardown is listed twice.
    marks: dict[tuple[str, str], set[str]] = {}
    for case in ElementTree.parse(path).iter("testcase"):
        name = (case.get("classname", ""), case.get("name", ""))
        marks.setdefault(name, set()).update(child.tag for child in case)

    counts = Counter("failed" if tags & {"failure", "error"} else "skipped" if "skipped" in tags else "passed"
                     for tags in marks.values())
    print(counts["passed"], counts["failed"], counts["skipped"])


if __name__ == "__main__":
    main(sys.argv[1])
