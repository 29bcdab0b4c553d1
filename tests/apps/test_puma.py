"""Puma, from Debian, with a small Sinatra app."""
import pytest


@pytest.mark.cheap
def test_puma(install, live_a_day):
    site = install("board", "Puma", packages=["puma", "ruby-sinatra"], prepare="cp -r $SITES/puma /srv/board")
    assert site.post("/notes", "buy milk").status == 201

    def read():
        assert site.get("/notes").text == "buy milk\n"

    live_a_day(site, read)
