"""Measures lull beside other servers; see docs/performance.md."""
