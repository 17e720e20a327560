"""Runs the C++ tests, a threaded workload among them, under AddressSanitizer with UBSan and under ThreadSanitizer."""

import platform
import shutil
import subprocess

from tools import build
from tools.project import ROOT, log

SANITIZERS = ("address", "thread")
OPTIONS = {
    "ASAN_OPTIONS": "detect_stack_use_after_return=1:strict_string_checks=1",
    "LSAN_OPTIONS": "suppressions=tests/cpp/lsan_suppressions.txt:print_suppressions=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "second_deadlock_stack=1:suppressions=tests/cpp/tsan_suppressions.txt",
}
# At exit the driver may be gone already, so what is still alive then is left to the system on purpose.
LEAKS_ON_PURPOSE = "DevicesDeathTest.ExitWithLiveObjectsIsClean"
# Slow, and about code that the short form does not instrument.
NOT_IN_SHORT = "SizeProperty.*"


def tests_pass(variables: dict[str, str], *, short: bool) -> bool:
    """The short form instruments only the files that cmake/sanitizers.cmake lists."""
    passed = True
    for sanitizer in SANITIZERS:
        program = build.UNIT_TESTS.with_name(f"ortvk_tests_{sanitizer}{'_short' if short else ''}")
        build.build(program.name)
        log(f"running {program.name}")
        others = f"-{LEAKS_ON_PURPOSE}:{NOT_IN_SHORT if short else ''}"
        for tests, extra in [(others, {}), (LEAKS_ON_PURPOSE, {"LSAN_OPTIONS": "detect_leaks=0"})]:
            command = [*_fixed_addresses(), str(program), "--gtest_brief=1", f"--gtest_filter={tests}"]
            passed &= subprocess.run(command, cwd=ROOT, env=variables | OPTIONS | extra).returncode == 0
    return passed


def _fixed_addresses() -> list[str]:
    """GCC 12's sanitizers cannot start where the kernel randomises 32 address bits. A container may forbid this."""
    prefix = ["setarch", platform.machine(), "--addr-no-randomize"]
    allowed = shutil.which(prefix[0]) and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if allowed else []
