"""Prometheus, from Debian: a sample that arrives by remote write."""
import struct
import time

import pytest


def field(number, data):
    """A length-delimited field of a protocol buffer, of under 128 bytes."""
    return bytes([number << 3 | 2, len(data)]) + data


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def write_request(name, value, seconds):
    """In Snappy's format, as one literal of up to 60 bytes."""
    label = field(1, b"__name__") + field(2, name)
    sample = b"\x09" + struct.pack("<d", value) + b"\x10" + varint(seconds * 1000)
    message = field(1, field(1, label) + field(2, sample))
    return varint(len(message)) + bytes([len(message) - 1 << 2]) + message


@pytest.mark.cheap
def test_prometheus(install, live_a_day):
    site = install("metrics", "Prometheus", packages=["prometheus"],
                   prepare="echo scrape_configs: [] >/etc/prometheus/prometheus.yml")
    now = int(time.time())
    assert site.post("/api/v1/write", write_request(b"degrees", 21.5, now)).status == 204

    def read():
        answer = site.get(f"/api/v1/query?query=degrees&time={now}")
        assert answer.status == 200 and answer.json()["data"]["result"][0]["value"][1] == "21.5", answer

    live_a_day(site, read)
