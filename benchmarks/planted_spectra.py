"""The share of planted spectra that are solved with no start.

Each has random units, curves, overlaps, sign, background and noise. One is solved if its sum of squares is no more
than that of SciPy's descent from the planted values, with the same bounds, plus a tenth of a variance.

    python benchmarks/planted_spectra.py [COUNT] [SEED]
"""

import sys
import time
from collections import Counter

import numpy as np
from scipy import optimize, special

import squarely as sq
from squarely.kernels import jit


def tailed(t, sigma, tau):
    ratio = sigma / tau
    return 3 * ratio * np.exp(ratio**2 / 2 - t / tau + special.log_ndtr(t / sigma - ratio))


# Each is a function of the distance from its centre and of its widths, with a height near 1.
SHAPES = {
    "gaussian": lambda t, sigma: np.exp(-0.5 * (t / sigma) ** 2),
    "lorentzian": lambda t, gamma: 1 / (1 + (t / gamma) ** 2),
    "voigt": lambda t, sigma, gamma: special.voigt_profile(t, sigma, gamma) / special.voigt_profile(0, sigma, gamma),
    "pseudo-voigt": lambda t, fwhm, eta: (1 - eta) * 0.5 ** (4 * (t / fwhm) ** 2) + eta / (1 + 4 * (t / fwhm) ** 2),
    "emg": tailed,
}
BACKGROUNDS = {
    "": (lambda x: 0 * x, []),
    "constant": (lambda x, a: a + 0 * x, [(-1, 2)]),
    "line": (lambda x, a, b: a + b * x, [(-1, 2), (-1, 1)]),
    "quadratic": (lambda x, a, b, c: a + b * x + c * x * x, [(-1, 2), (-1, 1), (-1, 1)]),
    "exponential": (lambda x, a, b: a * np.exp(b * x), [(0.3, 2), (-5, 1)]),
}
FAMILIES = ("separate", "overlapping", "mixed", "dips", "many")


def widths_of(curve, fwhm, share):
    return {
        "gaussian": [fwhm / 2.355],
        "lorentzian": [fwhm / 2],
        "voigt": [fwhm * (1 - share) / 2, fwhm * share / 2],
        "pseudo-voigt": [fwhm, share],
        "emg": [fwhm * 0.3, fwhm * (0.2 + share / 2)],
    }[curve]


def plant(family, random):
    """Return a model, its x from 0 to 1 and its y, and the least squares near the planted values."""
    count = random.integers(8, 15) if family == "many" else random.integers(2, 6)
    curves = sorted(np.resize(random.choice(list(SHAPES), 2 if family == "mixed" else 1, replace=False), count))
    fwhms = random.uniform(0.5, 1.5, count)
    gaps = (fwhms + np.roll(fwhms, 1)) / 2 * random.uniform(*(0.7, 1.4) if family == "overlapping" else (1, 5), count)
    centres = gaps.cumsum() - gaps[0] + random.uniform(2, 6)
    span, sign = centres[-1] + random.uniform(2, 6), -1 if family == "dips" else 1
    peaks = [
        [sign * 10 ** random.uniform(-0.8, 0), centres[k] / span, *widths_of(curve, fwhms[k] / span, share)]
        for curve, k, share in zip(curves, random.permutation(count), random.uniform(0.15, 0.85, count))
    ]
    background, ranges = BACKGROUNDS[name := random.choice(list(BACKGROUNDS))]
    truth = np.concatenate([*peaks, [random.uniform(*ends) for ends in ranges]])
    x = np.linspace(0, 1, int(span * random.uniform(15, 40)))

    def curve_at(values):
        *own, rest = np.split(values, np.cumsum([len(peak) for peak in peaks]))
        return background(x, *rest) + sum(p[0] * SHAPES[curve](x - p[1], *p[2:]) for curve, p in zip(curves, own))

    y = curve_at(truth) + random.normal(0, 10 ** random.uniform(-3, -1.7), len(x))
    low = np.concatenate([*([-np.inf] * 2 + [1e-9] * (len(peak) - 2) for peak in peaks), [-np.inf] * len(ranges)])
    high = np.full(len(truth), np.inf)
    high[np.cumsum([len(peak) for peak in peaks])[np.equal(curves, "pseudo-voigt")] - 1] = 1
    best = optimize.least_squares(lambda v: curve_at(v) - y, truth, bounds=(low, high), x_scale="jac", max_nfev=30)
    terms = [f"{number} {curve}" for curve, number in Counter(curves).items()]
    return " + ".join(filter(None, [*terms, name])), x, y, 2 * best.cost


def is_solved(family, random):
    model, x, y, least = plant(family, random)
    x_unit, y_unit = 10 ** random.uniform(-6, 6, 2)
    began = time.process_time()
    try:
        fit = sq.fit((x + random.uniform(-1, 3)) * x_unit, y * y_unit, model=model)
        outcome = fit.rss / y_unit**2 / least
    except sq.FitError:
        outcome = np.inf
    if not (solved := outcome <= 1 + 0.1 / len(x)):
        print(f"  missed: {family}, {model}, {len(x)} rows, {outcome:.4f} times the least", file=sys.stderr)
    return solved, time.process_time() - began


def main(count=30, seed=0):
    jit.ONE_CALL = jit.MANY_CALLS = -1
    sq.fit(np.arange(9.0), np.exp(np.arange(9.0)), model="exponential")
    print("| Family | Solved | Median seconds | Most seconds |\n| --- | --- | --- | --- |")
    for k, family in enumerate(FAMILIES):
        solved, seconds = np.transpose([is_solved(family, np.random.default_rng([seed, k, i])) for i in range(count)])
        print(
            f"| {family} | {int(solved.sum())} of {count} | {np.median(seconds):.2f} | {seconds.max():.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
