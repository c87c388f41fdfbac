"""Decides whether the plugin's outcomes are stock's. A trace is a list of outcomes, one for each step."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from reading import Pixels


@dataclass
class Death:
    """Takes the place of the outcome of a step in which the process ended, and ends the trace."""

    reason: str


@dataclass
class Difference:
    step: int
    aspect: str  # "result", "messages", "last_error" or "death"
    stock: object
    plugin: object

    def __str__(self):
        stock, plugin = self.stock, self.plugin
        if isinstance(stock, Pixels) and isinstance(plugin, Pixels) and len(stock.data) == len(plugin.data):
            size = stock.values().itemsize
            places = np.flatnonzero(np.frombuffer(stock.data, f"u{size}") != np.frombuffer(plugin.data, f"u{size}"))
            shown = [
                f"[{place}] "
                + " -> ".join(
                    f"{side.values()[place]!s} ({side.data[place * size :][:size][::-1].hex()})"
                    for side in (stock, plugin)
                )
                for place in places[:3]
            ]
            return f"{len(places)} of {len(stock.values())} {stock.type} values, stock -> plugin: {'; '.join(shown)}"
        if isinstance(stock, dict) and isinstance(plugin, dict):
            keys = [key for key in stock | plugin if stock.get(key) != plugin.get(key)]
            stock, plugin = ({key: side.get(key) for key in keys} for side in (stock, plugin))
        stock, plugin = (f"{side.type} pixels" if isinstance(side, Pixels) else str(side) for side in (stock, plugin))
        return f"{self.aspect}\n    stock:  {stock[:700]}\n    plugin: {plugin[:700]}"


def has_error(outcome):
    return any(text.startswith(("error", "stderr: ERROR")) for text in outcome.messages)


def without_numbers(text):
    return re.sub(r"\d+", "#", text)


def aspect_of(outcome, aspect):
    """GDAL's own threads speak in any order, and which blocks they reach before an error stops them is a race."""
    if aspect == "result" or not outcome.threaded:
        return getattr(outcome, aspect)
    if aspect == "last_error":
        return without_numbers(outcome.last_error)
    return sorted(set(map(without_numbers, outcome.messages)) if has_error(outcome) else outcome.messages)


def only_lacks_repeats(stock, plugin, heard):
    """Whether the plugin's messages are stock's, less some that it has given before. A failure must keep its error."""
    lacking = Counter(aspect_of(stock, "messages")) - Counter(aspect_of(plugin, "messages"))
    rest = iter(aspect_of(stock, "messages"))
    in_order = all(message in rest for message in aspect_of(plugin, "messages"))
    return in_order and lacking.keys() <= heard and has_error(stock) == has_error(plugin)


def only_adds_late_repeats(stock, plugin, said):
    """Whether the plugin's messages are stock's, and repeats of some that libpng prints at each decode."""
    extra = Counter(aspect_of(plugin, "messages")) - Counter(aspect_of(stock, "messages"))
    lacking = Counter(aspect_of(stock, "messages")) - Counter(aspect_of(plugin, "messages"))
    return not lacking and all(text in said and text.startswith("stderr: libpng") for text in extra)


def has_failed_on_other_threads(outcome):
    return outcome.threaded and any(text.startswith("stderr: ERROR") for text in outcome.messages)


def fails_on_other_threads(stock, plugin):
    """A driver takes threads, which print their errors, only if its cache lacks several of a request's blocks."""
    both_fail = has_error(stock) and has_error(plugin)
    return both_fail and has_failed_on_other_threads(stock) != has_failed_on_other_threads(plugin)


def may_be_a_race(difference, stock, plugin):
    """Whether the difference lies in what the driver's own threads have printed as they failed, on both sides."""
    outcomes = (trace[difference.step] for trace in (stock, plugin))
    return difference.aspect == "messages" and all(map(has_failed_on_other_threads, outcomes))


def differences(stock, plugin, may_lack_repeats):
    """`may_lack_repeats` tells for each step whether it decodes a damaged file, which a cache does less often."""
    found, heard = [], set()
    # Stock's fault may have spoilt the heap some steps before it dies.
    stock_dies = isinstance(stock[-1], Death)
    for step, (expected, got) in enumerate(zip(stock, plugin, strict=False)):
        if isinstance(expected, Death):
            break
        if isinstance(got, Death):
            return found if stock_dies else [*found, Difference(step, "death", "goes on", got.reason)]
        said = set(heard)
        heard.update(aspect_of(got, "messages"))
        for aspect in ("result", "messages", "last_error") if expected.defined else ():
            if aspect_of(expected, aspect) == aspect_of(got, aspect):
                continue
            if aspect != "result" and may_lack_repeats[step] and fails_on_other_threads(expected, got):
                continue
            if aspect == "messages" and any(may_lack_repeats) and only_adds_late_repeats(expected, got, said):
                continue
            if aspect != "messages" or not (may_lack_repeats[step] and only_lacks_repeats(expected, got, heard)):
                found.append(Difference(step, aspect, aspect_of(expected, aspect), aspect_of(got, aspect)))
    return found


def outcome_at(trace, step):
    return trace[step] if step < len(trace) and not isinstance(trace[step], Death) else None


def is_repeated(difference, trace):
    """Whether another run says what the first run of stock has said."""
    outcome = outcome_at(trace, difference.step)
    if outcome is None or difference.aspect == "death":
        return outcome is not None
    return aspect_of(outcome, difference.aspect) == difference.stock


def is_given(difference, trace):
    """Whether this run of stock says what the plugin said."""
    outcome = outcome_at(trace, difference.step)
    return outcome and difference.aspect != "death" and aspect_of(outcome, difference.aspect) == difference.plugin


def is_spared_the_refusal(difference, stock, plugin, truth):
    """Whether the plugin gives the true answer, with some of the messages of a stock GDAL that has been refused."""
    refused, got, true = (outcome_at(trace, difference.step) for trace in (stock, plugin, truth))
    return refused and got and true and got.result == true.result and set(got.messages) <= set(refused.messages)


def fails_alike(difference, stock, plugin):
    """For a server that refuses both sides. They send other requests, so their errors need only be there."""
    outcomes = [outcome_at(trace, difference.step) for trace in (stock, plugin)]
    return difference.aspect in ("messages", "last_error") and all(item and item.last_error for item in outcomes)


def unexplained_by_outages(found, plugin, outages):
    """Drops the differences from the true answers that stock shows too, in one of the traces of `outages`.

    The two sides send other requests, so pixels count byte by byte, and a message need only be there.
    """
    wrong_bytes = {
        item.step: np.frombuffer(item.stock.data, "u1") != np.frombuffer(item.plugin.data, "u1")
        for item in found
        if isinstance(item.stock, Pixels) and isinstance(item.plugin, Pixels)
        if len(item.stock.data) == len(item.plugin.data)
    }

    def is_explained(item, trace):
        outcome = outcome_at(trace, item.step)
        if item.aspect == "death" or outcome is None:
            return item.aspect == "death" and item.step == len(trace) - 1 and outcome is None
        if outcome.ran != plugin[item.step].ran:
            return False
        if item.aspect != "result":
            return (
                bool(aspect_of(outcome, item.aspect)) == bool(item.plugin)
                and aspect_of(outcome, item.aspect) != item.stock
            )
        wrong = wrong_bytes.get(item.step)
        if wrong is not None and isinstance(outcome.result, Pixels) and len(outcome.result.data) == len(wrong):
            wrong &= np.frombuffer(outcome.result.data, "u1") != np.frombuffer(item.plugin.data, "u1")
            return not wrong.any()
        return outcome.result == item.plugin

    while found and (trace := next(outages, None)):
        found = [item for item in found if not is_explained(item, trace)]
    return found
