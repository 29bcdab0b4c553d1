"""Validators, conditional requests, ranges and precompressed siblings."""
import gzip
import os
import random
import subprocess
import time
from email.utils import parsedate_to_datetime

import pytest

from harness import require
from harness.sites import switch_link, write_files

SITE = "[Route /]\nRoot=site\n"
MODIFIED = 1_000_000_000
BEFORE, DATE, AFTER = (f"Sun, 09 Sep 2001 01:46:{second} GMT" for second in (39, 40, 41))


@pytest.fixture(params=[1000, 100_000], ids=["small", "large"])
def content(request, folder):
    """The bytes of /file, on either side of the size from which a file is sent by the kernel."""
    content = random.Random(0).randbytes(request.param)
    write_files(folder, {"site/file": content})
    os.utime(folder / "site/file", (MODIFIED, MODIFIED + 0.5))
    return content


def test_conditions(serve, content):
    connection = serve(SITE).connect()
    first = connection.get("/file")
    etag = first.headers["ETag"]
    assert first.headers["Last-Modified"] == DATE

    for headers, status in [
        ({"If-None-Match": etag}, 304),
        ({"if-none-match": f'"other", W/{etag}'}, 304),
        ({"If-None-Match": "*"}, 304),
        ({"If-None-Match": '"other"'}, 200),
        ({"If-None-Match": '"other"', "If-Modified-Since": DATE}, 200),
        ({"If-None-Match": etag, "Range": "bytes=0-0"}, 304),
        ({"If-Modified-Since": DATE}, 304),
        ({"If-Modified-Since": AFTER}, 200),
        ({"If-Modified-Since": "Sunday, 09-Sep-01 01:46:40 GMT"}, 304),
        ({"If-Modified-Since": "Sun Sep  9 01:46:40 2001"}, 304),
        ({"If-Modified-Since": BEFORE}, 200),
        ({"If-Modified-Since": "yesterday"}, 200),
        ({"If-Match": etag}, 200),
        ({"If-Match": f"W/{etag}"}, 412),
        ({"If-Match": '"other"', "If-None-Match": etag}, 412),
        ({"If-Unmodified-Since": DATE}, 200),
        ({"If-Unmodified-Since": BEFORE}, 412),
    ]:
        assert connection.request("HEAD", "/file", headers).status == status, headers
        response = connection.get("/file", headers)
        assert response.status == status, headers
        assert (response.body == content) == (status == 200)
        if status == 304:
            assert response.headers["ETag"] == etag
            assert response.headers["Content-Length"] in (None, str(len(content)))


def test_the_etag_outlasts_a_restart_but_no_change(serve, folder):
    path = write_files(folder / "site", {"file": "one"}) / "file"
    os.utime(path, (MODIFIED, MODIFIED))
    service = serve(SITE)
    cached = {"If-None-Match": service.get("/file").headers["ETag"]}
    assert service.restart().get("/file", cached).status == 304

    path.write_text("two")
    os.utime(path, (MODIFIED, MODIFIED + 0.001))
    assert service.get("/file", cached).text == "two"


def test_the_etag_tells_releases_of_one_size_and_date_apart(serve, folder):
    for release in "one", "two":
        os.utime(write_files(folder / release, {"file": release}) / "file", (0, 0))
    (folder / "site").symlink_to("one")
    service = serve(SITE)
    cached = {"If-None-Match": service.get("/file").headers["ETag"]}

    switch_link(folder / "site", "two")
    assert service.get("/file", cached).text == "two"


@pytest.mark.parametrize("size", [10, 100_000], ids=["small", "large"])
@pytest.mark.parametrize("written", ["file", "next"], ids=["in-place", "renamed"])
def test_no_version_of_one_size_and_date_gets_an_earlier_etag(serve, folder, written, size):
    site = write_files(folder / "site", {"file": ""})
    connection = serve(SITE).connect()
    earlier = ['"none"']
    for version in range(8):
        text = str(version).ljust(size)
        (site / written).write_text(text)
        os.utime(site / written, (MODIFIED, MODIFIED))
        (site / written).rename(site / "file")

        response = connection.get("/file", {"If-None-Match": ", ".join(earlier)})
        assert (response.status, response.text) == (200, text)
        assert connection.get("/file", {"Range": "bytes=1-", "If-Range": earlier[-1]}).status == 200
        earlier.append(response.headers["ETag"])
        assert connection.get("/file", {"If-None-Match": earlier[-1]}).status == 304


def test_the_etag_shows_a_change_at_the_end_of_a_large_file_that_keeps_its_date(serve, folder):
    path = write_files(folder / "site", {"file": "1".rjust(100_000)}) / "file"
    os.utime(path, (MODIFIED, MODIFIED))
    first_change = path.stat().st_ctime_ns
    service = serve(SITE)
    cached = {"If-None-Match": service.get("/file").headers["ETag"]}

    while path.stat().st_ctime_ns == first_change:
        path.write_text("2".rjust(100_000))
        os.utime(path, (MODIFIED, MODIFIED))
    assert service.get("/file", cached).text.strip() == "2"


def test_a_file_from_the_future_is_dated_now(serve, folder):
    os.utime(write_files(folder / "site", {"file": ""}) / "file", (0, time.time() + 86400))
    modified = serve(SITE).get("/file").headers["Last-Modified"]
    assert parsedate_to_datetime(modified).timestamp() <= time.time()


def test_ranges(serve, content):
    connection = serve(SITE).connect()
    size = len(content)
    assert connection.get("/file").headers["Accept-Ranges"] == "bytes"

    for wanted, first, last in [
        ("0-0", 0, 0),
        ("10-19", 10, 19),
        ("7-", 7, size - 1),
        ("0-", 0, size - 1),
        ("-5", size - 5, size - 1),
        (f"-{size + 1}", 0, size - 1),
        (f"{size - 1}-{10**30}", size - 1, size - 1),
        ("0-9, 10-19,5-12", 0, 19),
        (f"3-4,{size}-", 3, 4),
    ]:
        response = connection.get("/file", {"Range": f"bytes={wanted}"})
        assert (response.status, response.headers["Content-Range"]) == (206, f"bytes {first}-{last}/{size}")
        assert response.body == content[first:last + 1]

    for wanted in f"{size}-", f"{10**30}-", "-0":
        response = connection.get("/file", {"Range": f"bytes={wanted}"})
        assert (response.status, response.headers["Content-Range"]) == (416, f"bytes */{size}")

    for ignored in "bytes=9-3", "bytes=a-b", "bytes=", "lines=1-2", "bytes=0-1,500-501":
        response = connection.get("/file", {"Range": ignored})
        assert (response.status, response.body) == (200, content), ignored


def test_if_range_gives_a_part_only_of_the_same_file(serve, content):
    connection = serve(SITE).connect()
    etag = connection.get("/file").headers["ETag"]

    for validator, same in [(etag, True), (DATE, True), (f"W/{etag}", False), ('"other"', False),
                            (BEFORE, False), (AFTER, False)]:
        response = connection.get("/file", {"Range": "bytes=5-", "If-Range": validator})
        assert (response.status, response.body) == ((206, content[5:]) if same else (200, content)), validator


def test_curl_resumes_a_download(serve, folder, content):
    (folder / "download").write_bytes(bytes(300))
    subprocess.run([require("curl"), "-fsS", "--unix-socket", serve(SITE).address, "--continue-at", "-",
                    "--output", folder / "download", "http://localhost/file"], check=True)
    assert (folder / "download").read_bytes() == bytes(300) + content[300:]


def test_the_best_accepted_sibling_is_sent(serve, folder):
    write_files(folder / "site", {"a.js": "plain", "a.js.br": "br", "a.js.zst": "zstd", "a.js.gz": "gzip"})
    connection = serve(SITE).connect()
    etags = set()

    for accepted, coding in [
        (None, None),
        ("deflate", None),
        ("gzip", "gzip"),
        ("GZIP", "gzip"),
        ("gzip, zstd", "zstd"),
        ("gzip, deflate, br, zstd", "br"),
        ("br;q=0.5, gzip", "gzip"),
        ("br;q=0, *", "zstd"),
        ("gzip;q=0", None),
        ("gzip;q=0.1, identity", None),
    ]:
        response = connection.get("/a.js", {"Accept-Encoding": accepted})
        assert (response.headers["Content-Encoding"], response.text) == (coding, coding or "plain"), accepted
        assert response.headers["Content-Type"].startswith("text/javascript")
        assert response.headers["Vary"] == "Accept-Encoding"
        etags.add(response.headers["ETag"])
    assert len(etags) == 4


def test_only_siblings_that_exist_count(serve, folder):
    write_files(folder / "site", {"one": "plain", "one.gz": "gzip", "one.br/folder": "", "none": "plain",
                                  "orphan.gz": "gzip", "index.html": "plain", "index.html.gz": "gzip"})
    service = serve(SITE)
    anything = {"Accept-Encoding": "br, zstd, gzip"}

    assert (service.get("/one", anything).text, service.get("/", anything).text) == ("gzip", "gzip")
    assert "Vary" not in service.get("/none", anything).headers
    assert service.get("/orphan", anything).status == 404
    assert "Content-Encoding" not in service.get("/one.gz", anything).headers


def test_conditions_and_ranges_refer_to_the_sibling(serve, folder):
    write_files(folder / "site", {"file": "plain text", "file.gz": "packed"})
    service = serve(SITE)
    packed = {"Accept-Encoding": "gzip"}
    etag = service.get("/file", packed).headers["ETag"]

    response = service.get("/file", {**packed, "If-None-Match": etag})
    assert (response.status, response.headers["Vary"]) == (304, "Accept-Encoding")
    response = service.get("/file", {**packed, "Range": "bytes=4-"})
    assert (response.text, response.headers["Content-Range"]) == ("ed", "bytes 4-5/6")
    assert service.get("/file", {"Range": "bytes=4-", "If-Range": etag}).text == "plain text"


def test_curl_unpacks_a_sibling(serve, folder):
    write_files(folder / "site", {"file": "stale", "file.gz": gzip.compress(b"unpacked")})
    assert subprocess.check_output([require("curl"), "-fsS", "--compressed", "--unix-socket",
                                    serve(SITE).address, "http://localhost/file"]) == b"unpacked"
