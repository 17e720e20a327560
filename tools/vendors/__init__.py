"""Compiles the kernels with Mesa's drivers for GPUs that are not there."""
