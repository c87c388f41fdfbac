"""One seed, from its files to the verdict."""

import itertools
import shutil
from dataclasses import dataclass, replace

import oracle
import programs
import samples
import steps
from file_steps import set_times
from forks import Forks
from server import SIGNATURE

# What fresh memory holds: in the runs that are compared, and in the runs that confirm a difference.
# An answer that stock makes from memory that it never wrote then changes from run to run.
FILL, OTHER_FILLS = 0x42, (0x00, 0xC1, 0x07, 0x42, 0x00, 0x7F)
RUNS_FOR_A_RACE = 3  # further ones under the plugin, of which one must give exactly stock's messages
STOCK_SECONDS, PLUGIN_SECONDS = 4, 30  # for one step
READERS = ["steps", "programs", "h5py", "netCDF4"]
WRITERS = ["samples", "h5py", "netCDF4", "xarray", "rioxarray", "zarr", "dask.array", "distributed"]
LONG_AGO = 1_600_000_000
DECODING = {
    "read",
    "read_band",
    "read_as_every_type",
    "read_points",
    "block",
    "checksum",
    "statistics",
    "extremes",
    "histogram",
    "translate",
    "warp",
    "read_through_vrt",
    "copy",
    "read_array",
    "array_statistics",
    "array_as_bands",
}


@dataclass
class Verdict:
    settings: dict
    trace: list
    found: list


class Trial:
    def __init__(self, seed, folder, writer, stock, plugin, server):
        self.folder, self.stock, self.plugin, self.server = folder, stock, plugin, server
        self.refusals = []
        self.sample, seed = self.write_sample(writer, seed)
        self.case = programs.draw(seed, self.sample)
        self.damaged = bool(self.sample.damage)
        for name in self.case.extras():
            answer = writer.run(samples.write_extra, seed, self.sample, folder, name)
            if answer.end:
                shutil.rmtree(folder / name, ignore_errors=True)
                if name == "second":
                    shutil.copytree(folder / "first", folder / name)
            elif answer.values[0]:
                self.damaged = True
        self.methods = set()
        if (behaviour := self.case.server) and behaviour.fails_at:
            self.trace(stock, FILL, behaviour.cured())
            # A little beyond stock's last request, since the plugin may send more.
            behaviour.fails_at = 1 + behaviour.fails_at % (server.requests + 2)

    def __str__(self):
        return f"{self.sample}, on {self.case.server or self.case.place}"

    def write_sample(self, forks, seed):
        """Draws again when a library refuses what was drawn."""
        (writer,) = forks.run(samples.choose_writer, seed).values
        for attempt in range(10):
            shutil.rmtree(self.folder, ignore_errors=True)
            answer = forks.run(samples.write, f"{seed}.{attempt}", writer, self.folder, 0)
            if not answer.end:
                return answer.values[0], f"{seed}.{attempt}"
            self.refusals.append(answer.end)
        raise RuntimeError(f"{writer} writes nothing for seed {seed}: {answer.end}")

    def lay_out(self, behaviour):
        """Puts the files where the steps expect them, at the same path for every run, and gives GDAL's name."""
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        work = self.folder / "run" / "files"
        shutil.copytree(self.folder / "first", work, copy_function=shutil.copyfile)
        if self.case.place == "zip":
            return f"/vsizip/{shutil.make_archive(work, 'zip', work)}/{self.sample.file}"
        if self.case.place == "server":
            set_times(work, LONG_AGO)
            self.server.begin(work, behaviour)
            return f"{self.server.url}/{self.sample.file}" + SIGNATURE * (behaviour.habit == "wants a signature")
        return str(work / self.sample.file)

    def trace(self, forks, fill, behaviour, settings=None, length=None):
        """Runs the first `length` steps, or all. `settings` are the plugin's, and None for stock."""
        path, outcomes = self.lay_out(behaviour), []
        seconds = STOCK_SECONDS if settings is None else PLUGIN_SECONDS
        environment = self.case.environment | (settings or {})
        for whole in self.case.processes:
            program = whole if length is None else whole[: length - len(outcomes)]
            if not program:
                continue
            arguments = self.folder, self.sample, self.case.place, path, program
            answer = forks.run(steps.run, *arguments, environment=environment, fill=fill, seconds=seconds)
            if answer.end and answer.end.startswith("Traceback") and settings is None:
                raise RuntimeError(f"A step is at fault in seed {self.folder.name}:\n{answer.end}")
            if answer.end:
                log = (self.folder / "run" / "stderr").read_text(errors="replace")
                # A death at exit counts for the last step.
                return [*outcomes, *answer.values[: len(program) - 1], oracle.Death(f"{answer.end} {log[-2000:]}")]
            outcomes += answer.values
        return outcomes

    def outages(self, requests, breaks, length):
        """Stock's traces with the outage at each request in turn, then with one that lasts.

        The plugin's own requests may have used up a part of the outage, so shorter ones follow.
        Last come those in which downloads break off where the plugin's did, which decides what libjpeg makes up.
        """
        fails_for = self.case.server.fails_for
        remainders = range(1, fails_for) if fails_for < 10**6 else ()
        for duration in dict.fromkeys((fails_for, 10**6, *remainders)):
            for number in range(1, requests + 1):
                behaviour = replace(self.case.server, fails_at=number, fails_for=duration)
                yield self.trace(self.stock, FILL, behaviour, length=length)
        for place in sorted(breaks):
            yield self.trace(self.stock, FILL, replace(self.case.server.cured(), ends_at=place), length=length)

    def steps(self):
        return [step for program in self.case.processes for step in program]

    def confirmed(self, found, behaviour):
        """Keeps the differences where stock always says the same. A new process has other addresses on its stack."""
        with Forks(False, READERS) as fresh:
            for forks, fill in zip(itertools.cycle((fresh, self.stock)), OTHER_FILLS):
                if found:
                    again = self.trace(forks, fill, behaviour, length=found[-1].step + 1)
                    found = [item for item in found if oracle.is_repeated(item, again)]
        return found

    def judge(self, runs, confirm=True):
        """Gives a verdict for the first of the plugin's settings in `runs` that shows a difference, or None."""
        behaviour = self.case.server
        well = behaviour and behaviour.cured()
        has_outage = bool(behaviour and behaviour.fails_at)
        reference = well if has_outage else behaviour
        expected = self.trace(self.stock, FILL, reference)
        requests = self.server.requests if has_outage else 0
        length = len(expected) - isinstance(expected[-1], oracle.Death)
        may_lack_repeats = [self.damaged and step.action in DECODING for step in self.steps()]
        for settings in runs:
            got = self.trace(self.plugin, FILL, behaviour, settings, length)
            breaks = self.server.breaks if has_outage else ()
            for step, outcome in zip(self.steps(), got, strict=False):
                if step.action == "ask_plugin" and getattr(outcome, "result", None):
                    self.methods.add(outcome.result)
            found = oracle.differences(expected, got, may_lack_repeats)
            if found and reference != well:
                # Where the server refuses stock, the plugin may have the true answer at hand.
                truth = self.trace(self.stock, FILL, well)
                found = [item for item in found if oracle.outcome_at(truth, item.step)]  # stock may die before
                found = [item for item in found if not oracle.is_given(item, truth)]
                found = [item for item in found if not oracle.is_spared_the_refusal(item, expected, got, truth)]
                found = [item for item in found if not oracle.fails_alike(item, expected, got)]
            if found and has_outage:
                found = oracle.unexplained_by_outages(found, got, self.outages(requests, breaks, found[-1].step + 1))
            for _ in range(RUNS_FOR_A_RACE):
                if races := [item for item in found if oracle.may_be_a_race(item, expected, got)]:
                    again = self.trace(self.plugin, FILL, behaviour, settings, races[-1].step + 1)
                    settled = [id(item) for item in races if oracle.is_repeated(item, again)]
                    found = [item for item in found if id(item) not in settled]
            if found and confirm:
                found = self.confirmed(found, reference)
            if found:
                return Verdict(settings, got, found)
        return None

    def shrink(self, verdict):
        """Drops the steps and plugin settings without which the first difference stays."""
        step, aspect = self.steps()[verdict.found[0].step], verdict.found[0].aspect
        original, settings = self.case.processes, verdict.settings

        def stays(settings):
            smaller = self.judge([settings], confirm=False)
            return smaller and any(self.steps()[item.step] is step and item.aspect == aspect for item in smaller.found)

        def drop(unwanted):
            before, identities = self.case.processes, set(map(id, unwanted))
            self.case.processes = [[item for item in program if id(item) not in identities] for program in before]
            if not stays(settings):
                self.case.processes = before

        earlier, later = self.steps()[: verdict.found[0].step], self.steps()[verdict.found[0].step + 1 :]
        drop(later)
        for item in reversed(earlier):
            if item.action != "end_outage":
                drop([item])
        for name in verdict.settings:
            if stays(fewer := {key: value for key, value in settings.items() if key != name}):
                settings = fewer
        if smaller := self.judge([settings]):
            return smaller
        self.case.processes = original
        return verdict
