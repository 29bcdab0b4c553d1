"""A reference model of releases, and a random driver that holds the real binary to it.

See docs/testing.md.
"""
