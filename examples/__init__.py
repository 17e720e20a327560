"""Programs that show the provider in use. The tests and benchmarks import them."""
