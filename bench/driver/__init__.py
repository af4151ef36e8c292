"""Runs the benchmarks side by side and writes docs/performance.md."""
