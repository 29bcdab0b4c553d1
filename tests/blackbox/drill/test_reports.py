"""What `lull drill` prints and writes."""
import contextlib
import html.parser
import os
import pty
import re
import subprocess
import termios
from xml.etree import ElementTree

import pytest

from harness import LULL, run_lull
from harness.build import environment


def run_on_terminal(arguments, columns, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    with subprocess.Popen([LULL, *arguments], stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs,
                          env=environment({"TERM": "xterm", **variables})):
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while data := terminal.read(65536):
                output += data
    return output.decode()


def test_a_terminal_gets_progress_and_a_timeline_that_fit_it(flawed):
    output = run_on_terminal(flawed("cuts-body").arguments(), 60, NO_COLOR=1)
    *progress, summary = output.split("\r\033[K")

    assert any(re.match(r"Cycle 2 of 2: [\d,]+ requests, \d failed", line) for line in progress)
    assert "\033" not in summary
    chart = summary.split("\r\n\r\n")[0].splitlines()
    assert max(map(len, chart + progress)) < 60
    assert "▲" in next(line for line in chart if "└" in line)
    assert re.search(r"^ +failed .*x", summary, re.MULTILINE)
    assert "2 cut: the response stopped before its end" in summary


def test_colour_and_progress_are_for_terminals_only(flawed):
    arguments = flawed("none").arguments(cycles=1)
    assert "\033[32mpassed" in run_on_terminal(arguments, 80)

    run = run_lull(*arguments, env={"TERM": "xterm"})
    assert (run.returncode, run.stderr) == (0, "")
    assert "\033" not in run.stdout
    assert re.search(r"Verdict +passed", run.stdout)


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def count(self, tag, kind=None):
        return sum(name == tag and kind in (None, fields.get("class")) for name, fields in self.elements)


def test_the_report_is_one_page_with_the_actions_and_failures_in_its_chart(flawed, folder):
    result = flawed("cuts-body").drill("--report", folder / "report.html", cycles=3)
    page = Page(folder / "report.html")

    assert f"3 of {result['requests']:,} requests failed" in page.text
    assert (page.count("svg"), page.count("rect", "action")) == (1, 3)
    assert page.count("rect", "failed") > 0
    assert not [tag for tag, fields in page.elements if tag == "script" or {"src", "href"} & set(fields)]
    assert "url(" not in page.text


def test_the_report_shows_markup_as_text(flawed, folder):
    command = "echo '<script>1</script>&amp;'; false"
    flawed("none").drill("--report", folder / "report.html", "--path", '/"><img>', command=command)
    page = Page(folder / "report.html")

    assert page.count("script") == page.count("img") == 0
    assert command in page.text
    assert 'GET /"><img>' in page.text


def test_a_report_that_cannot_be_written_is_an_error(flawed, folder):
    server = flawed("none")
    run = run_lull(*server.arguments("--report", folder / "missing/report.html"))
    assert (run.returncode, server.service.starts) == (1, 0)
    assert "missing/report.html: No such file or directory" in run.stderr

    run = run_lull(*server.arguments("--report", "/dev/full", cycles=1))
    assert run.returncode == 1
    assert "No space left on device" in run.stderr


def read_junit(path):
    """{test case: (element, its message, its text)}, after checking the suite's counts."""
    suite = ElementTree.parse(path).find("testsuite")
    cases = {case.get("name"): (case[0].tag, case[0].get("message"), case[0].text) for case in suite}
    tags = [tag for tag, _, _ in cases.values()]
    assert [int(suite.get(name)) for name in ("tests", "failures", "errors")] == [
        len(tags), tags.count("failure"), tags.count("error")]
    return cases


def test_junit_has_a_case_for_each_cycle_and_one_for_the_verdict(flawed, folder):
    flawed("none").drill("--junit", folder / "passed.xml")
    cases = read_junit(folder / "passed.xml")
    assert {name: case[0] for name, case in cases.items()} == dict.fromkeys(
        ["cycle 1", "cycle 2", "verdict"], "system-out")
    assert "ended" in cases["cycle 1"][2]

    result = flawed("cuts-body").drill("--junit", folder / "failed.xml", cycles=1)
    cases = read_junit(folder / "failed.xml")
    assert cases["cycle 1"][0] == "failure" and "cut: in the body" in cases["cycle 1"][2]
    assert cases["verdict"][:2] == ("failure", result["reasons"][0])


@pytest.mark.parametrize("flaw, flags, message", [
    ("rebinds", [], "the socket was bound anew"),
    ("stalls", ["--max-stall", "250ms"], "a request stalled for"),
])
def test_junit_fails_a_cycle_in_which_no_request_did(flawed, folder, flaw, flags, message):
    flawed(flaw).drill("--junit", folder / "drill.xml", *flags, cycles=1)
    tag, said, _ = read_junit(folder / "drill.xml")["cycle 1"]
    assert tag == "failure" and said.startswith(message)


def test_junit_has_an_error_for_a_drill_that_could_not_start(folder):
    run_lull("drill", "--socket", '<"&>.sock', "--exec", "true", "--junit", "drill.xml", cwd=folder)
    (tag, message, _), = read_junit(folder / "drill.xml").values()
    assert tag == "error" and '<"&>.sock' in message


def test_any_bytes_stay_text_in_every_report(flawed, folder):
    markup = "]]></error><testcase name='x'/><!-- \"&amp;\t\u00e9"
    (folder / "output").write_bytes(markup.encode() + b"\x1b[2J\r\xff\xef\xbf\xbf\xed\xa0\x80")
    result = flawed("none").drill("--junit", folder / "drill.xml", "--report", folder / "drill.html",
                                  command=f"cat {folder}/output; false")
    cases = read_junit(folder / "drill.xml")

    assert [(name, case[0]) for name, case in cases.items()] == [("cycle 1", "error"), ("verdict", "error")]
    escaped = markup + r"\x1b[2J\x0d\xff\xef\xbf\xbf\xed\xa0\x80"
    assert escaped in cases["verdict"][2] and escaped in Page(folder / "drill.html").text
    assert markup + "\x1b[2J\r" in result["reasons"][0]


def test_no_report_has_the_value_of_a_field(flawed, folder):
    result = flawed("cuts-body").drill("--header", "Authorization: Bearer s3cret", "--junit", folder / "xml",
                                       "--report", folder / "html", cycles=1)
    assert "Authorization" in Page(folder / "html").text
    assert "s3cret" not in str(result) + (folder / "xml").read_text() + (folder / "html").read_text()


@pytest.mark.parametrize("flags, complaint", [
    (["--junit", "missing/drill.xml"], "missing/drill.xml: No such file or directory"),
    (["--junit", "same", "--report", "./same"], "give each its own file"),
    (["--junit", "body", "--body-file", "./body"], "would overwrite --body-file"),
])
def test_a_report_with_a_bad_name_costs_no_drill_and_no_file(flawed, folder, flags, complaint):
    (folder / "body").write_text("kept")
    server = flawed("none")
    run = run_lull(*server.arguments(*flags), cwd=folder)

    assert (run.returncode, server.service.starts, (folder / "body").read_text()) == (1, 0, "kept")
    assert complaint in run.stderr
