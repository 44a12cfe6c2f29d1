"""Benchmarks. They print measurements, and have no pass or fail criterion."""
