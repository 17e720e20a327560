"""A session for an application to use, which holds each of its runs against the CPU provider."""

import numpy as np

from benchmarks.checks import checked_error, cpu_session
from harness import Session

# The CPU provider's Sigmoid is only good to about 1e-7 in absolute terms, which is all there is in a map of nothing.
NEARLY_ZERO = 1e-3


class CheckedSession(Session):
    """`tolerance` bounds each output's relative L2 error; integers must be equal."""

    def __init__(self, model, options=None, *, tolerance=1e-4):
        super().__init__(str(model), options)
        self.oracle = cpu_session(model)
        self._tolerance = tolerance

    def run(self, output_names, input_feed, run_options=None):
        results = super().run(output_names, input_feed, run_options)
        for got, want in zip(results, self.oracle.run(output_names, input_feed), strict=True):
            if want.dtype.kind != "f":
                np.testing.assert_array_equal(got, want, strict=True)
            elif np.abs(want).max(initial=0) < NEARLY_ZERO:
                np.testing.assert_allclose(got, want, rtol=0, atol=NEARLY_ZERO * 1e-3, strict=True)
            else:
                checked_error(got, want, self._tolerance)
        return results
