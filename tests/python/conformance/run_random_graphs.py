"""Holds very many random graphs against the CPU provider, with poison and canaries, in a process for each core.

Prints each seed that fails, crashes or hangs, and goes on. The status is 1 if any did, and 2 if time ran out first.
"""

import argparse
import collections
import multiprocessing
import multiprocessing.connection
import os
import sys
import time
from pathlib import Path

# No shader comes twice, so a driver's disk cache is only a cost. The cores are taken, so nothing should start threads.
ENVIRONMENT = {
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
PROGRESS_SECONDS = 30


def parse_ranges(text):
    return [seed for part in text.split(",") for seed in range(*map(int, part.split(":")))]


def ranges_of(seeds):
    starts = sorted(seed for seed in seeds if seed - 1 not in seeds)
    ends = sorted(seed + 1 for seed in seeds if seed + 1 not in seeds)
    return ",".join(f"{start}:{end}" for start, end in zip(starts, ends, strict=True)) or "none"


def serve(connection):
    """Answers each seed with what went wrong, or with nothing."""
    sys.path.append(str(Path(__file__).resolve().parents[1]))
    import onnxruntime as ort
    from random_check import check_seed

    import onnxruntime_ep_vulkan as vulkan

    ort.set_default_logger_severity(4)
    vulkan.register()
    while True:
        seed = connection.recv()
        try:
            # Taking blocks from the driver and giving them back would hold up all processes, for every graph.
            check_seed(seed, "canaries,keep_blocks")
            connection.send("")
        except Exception as error:
            connection.send(f"{type(error).__name__}: {' '.join(str(error).split())[:400]}")


class Worker:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def start(self, seed):
        self.seed, self.started = seed, time.monotonic()
        self.connection.send(seed)

    def outcome(self, patience):
        """None while it is at work. One that has crashed or hangs is stopped."""
        if not self.connection.poll():
            if time.monotonic() - self.started < patience:
                return None
            self.stop()
            return f"no answer for {patience:g} s"
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            self.process.join(5)
            self.stop()
            return f"the process ended with status {self.process.exitcode}"

    def stop(self):
        self.process.kill()
        self.process.join(5)
        self.connection.close()


def run(seeds, processes, seconds, patience):
    """Gives the seeds that are done, and those of them that failed."""
    start = said = time.monotonic()
    waiting, done, failed = collections.deque(seeds), set(), set()
    workers = [Worker() for _ in range(min(processes, len(waiting)))]
    for worker in workers:
        worker.start(waiting.popleft())
    while workers and time.monotonic() - start < seconds:
        multiprocessing.connection.wait([worker.connection for worker in workers], 1)
        for worker in list(workers):
            if (outcome := worker.outcome(patience)) is None:
                continue
            done.add(worker.seed)
            if outcome:
                failed.add(worker.seed)
                print(f"seed {worker.seed}: {outcome}", flush=True)
            workers.remove(worker)
            if waiting:
                workers.append(Worker() if worker.connection.closed else worker)
                workers[-1].start(waiting.popleft())
            else:
                worker.stop()
        if time.monotonic() - said > PROGRESS_SECONDS:
            said = time.monotonic()
            print(f"{said - start:.0f} s: {len(done)} done, {len(failed)} failed", flush=True)
    for worker in workers:
        worker.stop()
    return done, failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=parse_ranges, default="0:20000", metavar="FIRST:END[,FIRST:END...]")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a graph counts as hung")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    os.environ.update(ENVIRONMENT)
    start = time.monotonic()
    done, failed = run(arguments.seeds, arguments.processes, arguments.seconds, arguments.patience)
    left = set(arguments.seeds) - done
    print(f"{len(done) - len(failed)} of {len(done)} graphs agree, in {time.monotonic() - start:.0f} s")
    print(f"done: {ranges_of(done)}\nfailed: {ranges_of(failed)}\nleft: {ranges_of(left)}")
    return 1 if failed else 2 if left else 0


if __name__ == "__main__":
    sys.exit(main())
