"""Printing each measurement beside its budget."""

import math


def p95(values):
    return sorted(values)[math.ceil(len(values) * 0.95) - 1]


def show(work, measured, budget="", holds=None):
    verdict = {True: "met", False: "MISSED", None: ""}[holds]
    print(f"| {work:52} | {measured:28} | {budget:36} | {verdict:6} |", flush=True)


def within(work, seconds, milliseconds):
    measured = f"{seconds * 1000:.0f} ms"
    if milliseconds is None:
        show(work, measured)
    else:
        show(work, measured, f"≤ {milliseconds} ms", seconds * 1000 <= milliseconds)


def against(work, ours, theirs, peer, ratio):
    if ratio is None:
        show(work, f"{ours:.3g} s")
    elif theirs is None:
        show(work, f"{ours:.3g} s", f"≤ {ratio} × {peer} (not run)")
    else:
        measured = f"{ours:.3g} s, {ours / theirs:.2f} ×"
        show(work, measured, f"≤ {ratio:g} × {peer} ({theirs:.3g} s)", ours <= ratio * theirs)
