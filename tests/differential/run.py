"""Runs random programs on random files under stock GDAL and under the plugin, and reports where they differ.

The plugin's folder must be on GDAL_DRIVER_PATH. A seed gives the same case again under the same GDAL and libraries.
"""

import argparse
import itertools
import os
import random
import re
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from forks import Forks
from server import Server
from trial import READERS, WRITERS, Trial


def seed_range(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seed_range, help="such as 7 or 1-100 (default: fresh ones)")
    parser.add_argument("--minutes", type=float, help="start no case after this time (default for fresh seeds: 1)")
    parser.add_argument("--jobs", type=int, default=min(4, len(os.sched_getaffinity(0))), help="cases at a time")
    parser.add_argument("--only", metavar="PATTERN", help="skip cases whose description does not match this regex")
    parser.add_argument("--shrink", action="store_true", help="show the fewest steps that keep a difference")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave each seed's files in this folder")
    parser.add_argument("--control", action="store_true", help="compare stock with stock, which must find nothing")
    return parser.parse_args()


def report(seed, trial, verdict, all_steps):
    settings, trace, found = verdict.settings, verdict.trace, verdict.found
    first, steps, case = found[0], trial.steps(), trial.case
    lines = [f"Seed {seed}: {trial}", f"  with: {case.environment | settings}"]
    for number, step in enumerate(steps[: first.step + 1]):
        if all_steps and number == len(case.processes[0]):
            lines.append("  in a new process:")
        if all_steps or number == first.step:
            lines.append(f"  step {number}: {step}")
    if call := getattr(trace[first.step], "call", ""):
        lines.append(f"  that is: {call}")
    lines += [f"  differs: {item}" for item in found if item.step == first.step]
    if later := sorted({item.step for item in found} - {first.step}):
        lines.append(f"  later steps that differ: {later}")
    names = [name for name in ("GDAL_DRIVER_PATH", "GDAL_DATA", "PROJ_DATA") if name in os.environ]
    command = [*(f"{name}={os.environ[name]}" for name in names), sys.executable, __file__, str(seed), "--shrink"]
    return "\n".join([*lines, f"  replay: {shlex.join(command)}", ""])


class Campaign:
    def __init__(self, arguments, folder):
        self.arguments, self.folder = arguments, folder
        fresh = itertools.count(random.SystemRandom().randrange(10**6, 10**12))
        self.seeds = itertools.chain(*arguments.seeds) if arguments.seeds else fresh
        minutes = arguments.minutes or (float("inf") if arguments.seeds else 1)
        self.deadline = time.monotonic() + 60 * minutes
        self.lock = threading.Lock()  # guards the seeds, the tallies and the output
        self.writers, self.methods, self.refusals, self.failed = Counter(), Counter(), 0, []

    def next_seed(self):
        with self.lock:
            return next(self.seeds, None) if time.monotonic() < self.deadline else None

    def work(self):
        arguments = self.arguments
        with (
            Forks(False, WRITERS) as writer,
            Forks(False, READERS) as stock,
            Forks(not arguments.control, READERS) as plugin,
            Server() as server,
        ):
            for seed in iter(self.next_seed, None):
                trial = Trial(seed, self.folder / str(seed), writer, stock, plugin, server)
                if arguments.only and not re.search(arguments.only, str(trial)):
                    shutil.rmtree(trial.folder)
                    continue
                verdict = trial.judge(trial.case.plugin_settings)
                if verdict and arguments.shrink:
                    verdict = trial.shrink(verdict)
                with self.lock:
                    self.writers[trial.sample.writer] += 1
                    self.methods.update(trial.methods)
                    self.refusals += len(trial.refusals)
                    if verdict:
                        self.failed.append(seed)
                        print(report(seed, trial, verdict, arguments.shrink), flush=True)
                if not arguments.keep:
                    shutil.rmtree(trial.folder)

    def run(self):
        with ThreadPoolExecutor(self.arguments.jobs) as pool:
            try:
                for job in as_completed([pool.submit(self.work) for _ in range(self.arguments.jobs)]):
                    job.result()
            finally:
                self.deadline = 0


def main():
    arguments = parse_arguments()
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="rcache-differential-") as folder:
        campaign = Campaign(arguments, (arguments.keep or Path(folder)).resolve())
        campaign.run()
    cases = campaign.writers.total()
    print(f"Writers: {dict(campaign.writers.most_common())}; drawn again: {campaign.refusals}")
    print(f"Read by the plugin: {dict(campaign.methods)}")
    print(
        f"{len(campaign.failed)} of {cases} cases differ, in {time.monotonic() - start:.0f} s", *sorted(campaign.failed)
    )
    if cases >= 20 and not campaign.methods and not arguments.control:
        sys.exit("The plugin read none of the files, so nothing was tested.")
    sys.exit(bool(campaign.failed))


if __name__ == "__main__":
    main()
