"""Radicale, from Debian: a calendar with an event."""
import pytest

from harness.host import basic

EVENT = "\r\n".join([
    "BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:lull", "BEGIN:VEVENT", "UID:1", "DTSTAMP:20300101T090000Z",
    "DTSTART:20300101T100000Z", "SUMMARY:Dentist", "END:VEVENT", "END:VCALENDAR", ""])


@pytest.mark.cheap
def test_radicale(install, live_a_day):
    site = install("calendar", "Radicale", packages=["radicale"], prepare="""
        printf '[auth]\ntype = htpasswd\nhtpasswd_encryption = plain\n' >/etc/radicale/config
        echo ann:sesame >/etc/radicale/users""")
    ann = basic("ann", "sesame")
    assert site.request("MKCALENDAR", "/ann/work/", ann).status == 201
    assert site.request("PUT", "/ann/work/1.ics", ann, EVENT).status == 201

    def read():
        assert "SUMMARY:Dentist" in site.get("/ann/work/1.ics", ann).text

    live_a_day(site, read)
