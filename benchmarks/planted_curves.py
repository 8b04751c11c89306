"""How often a search with no start does as well as the truth: `python benchmarks/planted_curves.py [COUNT] [SEED]`.

Each curve is drawn on t from 0 to 1. Then x and y get random units from 1e-12 to 1e12, and x gets a random offset.
A refusal counts as a failure.
"""

import sys
import time
from collections import Counter

import numpy as np
from timing import header, row

import squarely as sq

PEAK = "{0}*exp(-(x - {1})^2/(2*{2}^2))"


def families(t, random):
    """Return, for each name, the model, the true values, and the largest offset that it can express, in ranges of x."""
    u, sign = random.uniform, random.choice([-1, 1])

    def decades(low, high):
        return 10 ** u(np.log10(low), np.log10(high))

    def peak(centre, width):
        return np.exp(-((t - centre) ** 2) / (2 * width**2))

    def wave(cycles):
        return np.sin(2 * np.pi * cycles * t + u(0, 7))

    width, centre, most, rate = u(0.04, 0.12), u(0.25, 0.45), len(t) / 7, u(1, 3)
    peaks = [PEAK.format(f"a{k}", f"m{k}", f"s{k}") for k in range(3)]
    return {
        "exponential": (None, np.exp(sign * decades(0.5, 10) * t), 1e6),
        "exponential-offset": (None, np.exp(sign * decades(1.5, 10) * t) + u(-2, 2), 1e6),
        "double-exponential": (None, np.exp(-rate * t) + u(0.7, 3) * np.exp(-rate * u(5, 10) * t), 1e6),
        "power": (None, (t + 0.02) ** (sign * u(0.3, 3)), 0),
        "logarithmic": (None, u(-2, 2) + np.log(t + 0.02), 0),
        "logistic": (None, 1 / (1 + np.exp(-sign * u(6, 30) * (t - u(0.3, 0.7)))), 1e6),
        "4pl": (None, u(-1, 1) + sign / (1 + ((t + 0.02) / u(0.15, 0.5)) ** u(1.5, 5)), 0),
        "michaelis-menten": (None, (t + 0.02) / (decades(0.03, 1) + t + 0.02), 0),
        "gaussian": (None, peak(u(0.1, 0.9), decades(3 / len(t), 0.3)), 1e6),
        "lorentzian": (None, 1 / (1 + ((t - u(0.1, 0.9)) / decades(3 / len(t), 0.3)) ** 2), 1e6),
        "sine": (None, wave(decades(0.8, most)) + u(-3, 3), 1e6),
        "damped-sine": (None, np.exp(-u(0.5, 4) * t) * wave(decades(1.5, most)) + u(-3, 3), 1e6),
        "two overlapping peaks": (
            " + ".join(peaks[:2]),
            peak(centre, width) + u(0.4, 1.5) * peak(centre + u(2, 3.5) * width, width * u(0.6, 1.3)),
            1e6,
        ),
        "three peaks on a baseline": (
            " + ".join([*peaks, "c"]),
            u(-1, 1) + sum(u(0.4, 1) * peak(m + u(-0.05, 0.05), u(0.04, 0.07)) for m in (0.25, 0.5, 0.75)),
            1e6,
        ),
        "narrow line on a slope": (
            f"c + d*x + {peaks[0]}",
            u(-2, 2) * t + u(-2, 2) + sign * peak(u(0.1, 0.9), u(2.5, 4) / len(t)),
            1e3,
        ),
        "peak on a decay": (f"c*exp(-k*x) + {peaks[0]}", 2 * np.exp(-rate * t) + peak(u(0.3, 0.7), width), 10),
        "two sines": (
            "a*sin(w*x + p) + b*sin(v*x + q) + c",
            wave(u(1, most / 2.5)) + u(0.3, 1) * wave(u(most / 2, most) + 1),
            1e3,
        ),
        "sine on a trend": ("a*sin(2*pi*f*x + p) + b*x + c", wave(decades(2, most)) + u(-5, 5) * t, 1e3),
        "step on a slope": (
            "a*tanh((x - m)/w) + b*x + c",
            np.tanh((t - u(0.3, 0.7)) / u(0.04, 0.12)) + u(-2, 2) * t,
            1e3,
        ),
        "stretched exponential": ("a*exp(-(x/tau)^beta)", np.exp(-(((t + 0.02) / u(0.1, 0.5)) ** u(0.5, 2.5))), 0),
    }


def trial(seed, index):
    random = np.random.default_rng([seed, index])
    n = int(random.choice([60, 100, 200, 1000]))
    t = np.linspace(0, 1, n) if random.random() < 0.6 else np.sort(random.random(n))
    name, (model, truth, farthest) = list((found := families(t, random)).items())[index % len(found)]
    offset = 10 ** random.uniform(-1, np.log10(farthest)) * (random.random() < 0.7) if farthest else 0.02
    noise = random.normal(size=n) * np.ptp(truth) * 10 ** random.uniform(-3, -1.5)
    x_unit, y_unit = 10 ** random.uniform(-12, 12, 2) * [1, random.choice([-1, 1])]
    try:
        rss = sq.fit((t + offset) * x_unit, (truth + noise) * y_unit, model=model or name).rss / y_unit**2
    except sq.FitError as error:
        return name, str(error)
    return name, None if rss <= noise @ noise else f"{rss / (noise @ noise):.3g} times the truth's sum of squares"


if __name__ == "__main__":
    count, seed = map(int, [*sys.argv[1:], *["600", "0"][len(sys.argv) - 1 :]])
    tried, failed, seconds = Counter(), Counter(), Counter()
    for index in range(count):
        began = time.perf_counter()
        name, failure = trial(seed, index)
        tried[name], failed[name], seconds[name] = (
            tried[name] + 1,
            failed[name] + bool(failure),
            seconds[name] + time.perf_counter() - began,
        )
        if failure:
            print(f"{index}, {name}: {failure[:230]}", file=sys.stderr)
    header("Curve", "Solved", "Mean seconds")
    for name in tried:
        row(name, f"{tried[name] - failed[name]} of {tried[name]}", f"{seconds[name] / tried[name]:.2f}")
    print(f"\nSolved {count - failed.total()} of {count}: {1 - failed.total() / count:.1%}.")
