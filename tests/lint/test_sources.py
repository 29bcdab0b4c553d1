"""The linters, and the project's own rules for its sources."""
import functools
import graphlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, require

LAYERS = ["base", "proto", "config", "sys", "records", "apps", "backend", "routing", "http", "server", "api",
          "cli"]

# The folders of src/cli that verbs share. Every other file or folder there is a verb.
CLI_LAYERS = ["common", "host", "systemd", "site", "service"]

# The linters run under nice, so beside other tiers they may get little of a core until those end.
pytestmark = pytest.mark.timeout(2400)


@functools.cache
def project_files():
    """Tracked files, and new ones that are not ignored."""
    listing = subprocess.check_output([require("git"), "ls-files", "-z", "--cached", "--others",
                                       "--exclude-standard"], cwd=SOURCE, text=True)
    return [Path(name) for name in sorted(set(listing.split("\0"))) if (SOURCE / name).is_file()]


def read(path):
    return (SOURCE / path).read_text(errors="replace")


def sources(*suffixes, interpreter=None):
    found = [path for path in project_files()
             if path.suffix in suffixes or (interpreter and re.match(rf"#!.*\b{interpreter}\b", read(path)))]
    assert found
    return found


def product_sources():
    return [path for path in sources(".c", ".h") if path.parts[0] == "src"]


def complaints(program, *arguments):
    result = subprocess.run(["nice", require(program), *arguments], cwd=SOURCE, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return "" if result.returncode == 0 else result.stdout or f"{program} ended with {result.returncode}"


def expect_none(text):
    if text:
        pytest.fail(text, pytrace=False)


def test_clang_format():
    expect_none(complaints("clang-format", "--dry-run", "--Werror", *sources(".c", ".h")))


def test_clang_tidy():
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    compiled = {Path(command["directory"], command["file"]).resolve() for command in commands}
    files = [path for path in sources(".c") if SOURCE / path in compiled]
    assert files
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = pool.map(functools.partial(complaints, "clang-tidy", "--quiet", "-p", BUILD), files)
    expect_none("".join(findings))


def test_shellcheck():
    expect_none(complaints("shellcheck", "--external-sources", *sources(".sh", interpreter="(ba)?sh")))


def test_flake8():
    expect_none(complaints("flake8", *sources(".py", interpreter="python3")))


def test_mypy():
    """Folder by folder, because the tools are no package and their module names may repeat."""
    tools = [path for path in sources(".py", interpreter="python3")
             if path.parts[0] != "tests" or path.parts[1] == "mix"]
    expect_none("".join(
        complaints("mypy", "--cache-dir", BUILD / "mypy", "--disallow-untyped-defs", "--scripts-are-modules",
                   "--ignore-missing-imports", "--follow-imports=silent",
                   *(path for path in tools if path.parent == folder))
        for folder in sorted({path.parent for path in tools})))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", read(page))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_manual_has_no_broken_link():
    links = [(page, page.parent / file if file else page, anchor) for page in sources(".md")
             for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", prose(page))]
    assert not [f"{page}: {target}#{anchor}" for page, target, anchor in links
                if not (SOURCE / target).exists() or anchor and anchor not in anchors(target)]


def includes():
    """Pairs of a file and a header of the project that it includes, both as paths below src."""
    return [(path.relative_to("src"), Path(header)) for path in product_sources()
            for header in re.findall(r'^#\s*include "(\w+/.*)"', read(path), re.MULTILINE)]


def test_folders_include_only_lower_layers():
    assert not [f"{path} includes {header}" for path, header in includes()
                if LAYERS.index(header.parts[0]) > LAYERS.index(path.parts[0])]


def cli_includes():
    """The pairs within src/cli, each with the layer or verb of both. Two headers belong to all."""
    return [(f"{path} includes {header}", Path(path.parts[1]).stem, Path(header.parts[1]).stem)
            for path, header in includes()
            if header.parts[0] == "cli" and header.name not in ("verbs.h", "templates.h")]


def test_the_layers_of_cli_include_only_lower_ones():
    assert not [pair for pair, own, other in cli_includes()
                if own in CLI_LAYERS and other not in CLI_LAYERS[:CLI_LAYERS.index(own) + 1]]


def test_no_verb_includes_another():
    assert not [pair for pair, own, other in cli_includes() if other not in (own, *CLI_LAYERS)]


def test_no_modules_include_each_other_in_a_circle():
    """A module is a source file with its header. The error lists the circle."""
    order = graphlib.TopologicalSorter()
    for path, header in includes():
        if path.with_suffix("") != header.with_suffix(""):
            order.add(str(path.with_suffix("")), str(header.with_suffix("")))
    order.prepare()


def test_routing_and_http_know_nothing_of_each_other_and_http_nothing_of_apps():
    unknown = {"http": {"routing", "apps"}, "routing": {"http"}}
    assert not [f"{path} includes {header}" for path, header in includes()
                if header.parts[0] in unknown.get(path.parts[0], ())]


def test_only_the_http_folder_knows_libmicrohttpd_or_a_connection():
    assert {path.parts[1] for path in product_sources() if "<microhttpd.h>" in read(path)} == {"http"}
    assert {str(header) for path, header in includes()
            if header.parts[0] == "http" and path.parts[0] != "http"} == {"http/http.h"}


def test_source_files_open_with_their_purpose():
    assert not [str(path) for path in product_sources() if not read(path).startswith("/* ")]
