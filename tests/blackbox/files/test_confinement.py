"""Nothing outside Root can be reached, and nothing inside it can hold the server up."""
import os
import socket
import stat
import sys
import threading
from collections import Counter

import pytest

from harness import SOURCE, require, wait_for
from harness.sites import statuses, switch_link, write_files

SITE = "[Route /]\nRoot=site\n"


@pytest.fixture
def site(folder):
    write_files(folder, {"site/a.txt": "inside", "site/sub/a.txt": "inside",
                         "outside/a.txt": "outside", "site-old/a.txt": "outside"})
    return folder / "site"


@pytest.fixture(params=["openat2", "openat"])
def serve_site(request, serve):
    """Each test runs twice, because the sandbox of the shipped unit takes openat2() away."""
    launcher = [sys.executable, "-I", SOURCE / "tests/harness/without_openat2.py"]

    def serve_site(config=SITE, wrapper=()):
        return serve(config, wrapper=[*wrapper, *(launcher if request.param == "openat" else [])])

    return serve_site


def test_no_path_climbs_out(serve_site, site, folder):
    service = serve_site(SITE + "[Route /prefix]\nRoot=site")
    refused = ["/../outside/a.txt", "/sub/../../outside/a.txt", "/%2e%2e/outside/a.txt",
               "/..%2Foutside/a.txt", "/.%2E/site-old/a.txt", "/a.txt%00.png", "/a.txt%", "/%zz"]
    absent = ["/%252e%252e/outside/a.txt", "/..%5Coutside/a.txt", "/%c0%ae%c0%ae/outside/a.txt",
              "/prefix/../outside/a.txt", "/prefix../outside/a.txt", "/prefix-old/a.txt",
              f"/{folder}/outside/a.txt", f"/prefix/{folder}/outside/a.txt"]

    assert statuses(service, refused) == dict.fromkeys(refused, 400)
    assert statuses(service, absent) == dict.fromkeys(absent, 404)
    assert service.get("/prefix/sub/a.txt").text == "inside"


def test_dot_files_are_hidden_except_under_well_known(serve_site, site):
    hidden = [".env", ".git/config", "sub/.htpasswd", ".well-known/.secret", ".well-knownx/a",
              ".git/.well-known/a"]
    write_files(site, dict.fromkeys([*hidden, ".well-known/acme-challenge/token"], "text"))
    service = serve_site()
    targets = [f"/{name}" for name in hidden]
    targets += ["/%2eenv", "/.git", "/.well-known/../.env", "/sub%2F.htpasswd"]

    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/.well-known/acme-challenge/token").text == "text"


def test_a_root_may_lie_in_a_dot_folder(serve_site, folder):
    write_files(folder, {".output/public/a.txt": "a"})
    assert serve_site("[Route /]\nRoot=.output/public").get("/a.txt").text == "a"


def test_links_that_stay_inside_are_followed(serve_site, site):
    links = {"relative": "sub/a.txt", "absolute": site / "a.txt", "chain": "relative", "sub/up": "../a.txt",
             "round-trip": "../site/a.txt", "folder": "sub"}
    for name, target in links.items():
        (site / name).symlink_to(target)
    service = serve_site()

    for target in "/relative", "/absolute", "/chain", "/sub/up", "/round-trip", "/folder/a.txt":
        assert service.get(target).text == "inside", target


def test_links_lead_out_only_with_follow_symlinks(serve_site, site, folder):
    links = {"relative": "../outside/a.txt", "absolute": folder / "outside/a.txt", "chain": "relative",
             "neighbour": "../site-old/a.txt", "folder": "../outside", "sub/index.html": "../relative",
             "a.txt.gz": "relative"}
    for name, target in links.items():
        (site / name).symlink_to(target)
    service = serve_site(SITE + "[Route /free]\nRoot=site\nFollowSymlinks=yes\n"
                                "[Route /fallback]\nRoot=site\nFallback=/relative")
    targets = ["/relative", "/absolute", "/chain", "/neighbour", "/folder/a.txt", "/sub/"]

    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert statuses(service, ["/folder", "/fallback/x"]) == {"/folder": 404, "/fallback/x": 404}
    assert service.get("/a.txt", {"Accept-Encoding": "gzip"}).text == "inside"
    assert [service.get(f"/free{target}").text for target in targets] == ["outside"] * len(targets)


def test_broken_and_circular_links_are_404(serve_site, site):
    (site / "broken").symlink_to("nowhere")
    (site / "circle").symlink_to("circle")
    targets = ["/broken", "/circle", "/circle/a.txt"]
    assert statuses(serve_site(SITE + "FollowSymlinks=yes"), targets) == dict.fromkeys(targets, 404)


def test_a_link_that_changes_during_requests_never_leads_out(serve_site, site, cleanup):
    (site / "link").symlink_to("sub")
    connection = serve_site().connect()
    done = threading.Event()

    def flip():
        while not done.is_set():
            switch_link(site / "link", "../outside")
            switch_link(site / "link", "sub")

    flipper = threading.Thread(target=flip)
    flipper.start()
    cleanup.callback(flipper.join)
    cleanup.callback(done.set)
    seen = Counter()

    def sample():
        for response in (connection.get("/link/a.txt", {"If-Match": "*"}) for _ in range(100)):
            seen[response.text if response.status == 200 else response.status] += 1
        return min(seen["inside"], seen[404]) >= 100

    wait_for(sample, "both states of the link")
    assert set(seen) == {"inside", 404}


def test_fifos_and_sockets_block_nothing(serve_site, site):
    for name in "fifo", "sub/index.html", "a.txt.gz":
        os.mkfifo(site / name)
    with socket.socket(socket.AF_UNIX) as bound:
        bound.bind(str(site / "socket"))
    (site / "link").symlink_to("fifo")
    service = serve_site()
    targets = ["/fifo", "/fifo/x", "/link", "/sub/", "/socket"]

    assert statuses(service, targets) == dict.fromkeys(targets, 404)
    assert service.get("/a.txt", {"Accept-Encoding": "gzip"}).text == "inside"


def test_a_device_is_not_read(serve_site, site):
    try:
        os.mknod(site / "zero", stat.S_IFCHR | 0o444, os.stat("/dev/zero").st_rdev)
    except PermissionError:
        pytest.skip("making a device needs root")
    assert serve_site().get("/zero").status == 404


def test_what_may_not_be_read_is_403_and_logged(serve_site, site, cleanup):
    write_files(site, {"locked.txt": "", "closed/a.txt": "", "unlisted/index.html": "", "a.txt.gz": "gz"})
    for name, mode in {"locked.txt": 0, "closed": 0, "unlisted": 0o111, "a.txt.gz": 0}.items():
        (site / name).chmod(mode)
        cleanup.callback((site / name).chmod, 0o700)
    powerless = [require("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    service = serve_site(wrapper=powerless)

    expected = {"/locked.txt": 403, "/closed/a.txt": 403, "/unlisted": 301, "/unlisted/": 200}
    assert statuses(service, expected) == expected
    assert service.get("/a.txt", {"Accept-Encoding": "gzip"}).text == "inside"
    service.wait_log("/locked.txt.*Permission denied")
