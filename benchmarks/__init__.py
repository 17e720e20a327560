"""Benchmarks of the provider: python -m benchmarks, or ./dev bench."""
