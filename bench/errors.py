"""The one way in which a measurement fails."""


class BenchError(Exception):
    """A wrong response, or a program that did not do its part. No figure is reported after one."""
