"""Whether the models of Transformers, timm and diffusers ignore the split, or else are refused.

Run it as python bench/python/survey. Each model is tiny and random, and nothing is downloaded.

    right            each sample's outputs are the same in any batch, and change with the step
    refused          training raises; with leave=[""] it does depend on the split, or cannot run
    other generator  training raises at a global generator, though leave=[""] gives right results
    no randomness    the outputs do not change with the step, so the model shows nothing
    not run          the survey could not make it small, or could not guess its inputs
    SILENT           a sample has other outputs in another batch, and neither pass raises
    FALSE REFUSAL    it is right with leave=[""], and yet its rows are refused
    WRONG REMEDY     with the option that the error names, it depends on the split in silence
    PASSES DIFFER    the first pass and a later one disagree
    CRASH            it runs until it is converted

The exit status is 1 if any model has one of the last five.
"""

import argparse
import fnmatch
import os
import resource
import signal
import sys
import time
import warnings
from collections import Counter
from typing import NoReturn

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["TRANSFORMERS_VERBOSITY"] = os.environ["DIFFUSERS_VERBOSITY"] = "critical"

import of_diffusers
import of_timm
import of_transformers
import torch
from architectures import Architecture, ready
from verdicts import FAILURES, Verdict, judge


class OutOfTime(BaseException):
    """It is no Exception, so that neither a library nor the next guess can swallow it."""


def _stop(*_: object) -> NoReturn:
    raise OutOfTime


def _verdict(architecture: Architecture, seconds: int) -> Verdict:
    on_error = "not run"
    signal.alarm(seconds)
    try:
        model, inputs = ready(architecture)
        on_error = "CRASH"
        return judge(model, inputs)
    except OutOfTime:
        return Verdict("not run", f"it took over {seconds} s")
    except Exception as error:
        return Verdict(on_error, f"{type(error).__name__}: {' '.join(str(error).split())[:150]}")
    finally:
        signal.alarm(0)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'timm/*' or '*/bert'")
    parser.add_argument("--attention", help="Transformers' implementation of it, such as eager")
    parser.add_argument("--seconds", type=int, default=60, help="the most for one model")
    parser.add_argument("--gigabytes", type=int, default=12, help="the most address space")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (options.gigabytes << 30,) * 2)
    signal.signal(signal.SIGALRM, _stop)
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)

    began, totals, distinct = time.monotonic(), Counter[str](), set[str]()
    for architecture in (
        *of_diffusers.architectures(),
        *of_timm.architectures(),
        *of_transformers.architectures(options.attention),
    ):
        if any(fnmatch.fnmatchcase(architecture.name, pattern) for pattern in options.patterns):
            start = time.monotonic()
            kind, detail = _verdict(architecture, options.seconds)
            took = time.monotonic() - start
            print(f"{architecture.name:48} {took:4.1f} s  {kind:17}{detail}".rstrip(), flush=True)
            totals[kind] += 1
            if kind not in ("not run", "no randomness"):
                distinct.add(architecture.name.partition("+")[0])
    print(", ".join(f"{count} {kind}" for kind, count in totals.most_common()))
    print(f"{len(distinct)} distinct architectures judged in {time.monotonic() - began:.0f} s")
    return int(any(totals[kind] for kind in FAILURES))


if __name__ == "__main__":
    sys.exit(main())
