"""Seeded damage to good samples, and the one property that every parser has."""

import copy
import json
import random
import re

from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

ROUNDS = 300
SCRAPS = [
    *"\0\t\n\r \"'`\\/:;,.=-_@#%$*?!&|()[]{}<>",
    *(
        "",
        "\r\n",
        "\n\n",
        "\ufeff",
        "\u00a0",
        "\u3000",
        "\u2028",
        "\ufffd",
        "\u00b2",
        "\u0663",
        "\uff15",
        "\u9519\u8bef",
    ),
    *("0", "-1", "1e999", "9" * 5000, "[" * 3000, "..", "://", "%00", "null", "N/A", "\u00df", "\u0130"),
]
VALUES = [
    None,
    True,
    False,
    0,
    -1,
    580,
    9.1,
    1e300,
    float("inf"),
    float("nan"),
    "",
    " ",
    "x",
    "\0",
    [],
    {},
    [None],
    [[]],
    [{}],
    {"1": None},
]


def text(rng, sample):
    for _ in range(rng.randint(1, 3)):
        # At the edge of a word, or for a whole one, damage gets past a pattern's fixed parts.
        words = [found.span() for found in re.finditer(r"[0-9]+|[^\W0-9]+|.", sample, re.DOTALL)] or [(0, 0)]
        start, end = rng.choice(words)
        scrap, lines = rng.choice(SCRAPS), sample.splitlines(keepends=True)
        sample = rng.choice(
            [
                sample[:start] + scrap + sample[end:],
                sample[:start] + scrap + sample[end:],
                sample[:end] + scrap + sample[end:],
                sample[:start],
                sample[end:],
                "".join(rng.choices(lines, k=len(lines))),
            ]
        )
    return sample


def binary(rng, sample):
    start = rng.randrange(len(sample))
    patch = rng.choice([rng.randbytes(2), b"\xff" * 4, bytes(4), b"-", b"F" * 8])
    return rng.choice([sample[:start], *[sample[:start] + patch + sample[start + len(patch) :]] * 3])


def value(rng, sample):
    """One part, at any depth, is lost, renamed, garbled or of another type."""
    if isinstance(sample, (dict, list)) and sample and rng.random() < 0.9:
        sample = copy.copy(sample)
        key = rng.choice(list(sample) if isinstance(sample, dict) else range(len(sample)))
        if rng.random() < 0.85:
            sample[key] = value(rng, sample[key])
        elif (lost := sample.pop(key)) and isinstance(sample, dict):
            sample[text(rng, str(key))] = lost
        return sample
    return text(rng, sample) if isinstance(sample, str) and rng.random() < 0.7 else rng.choice(VALUES)


def stored(rng, sample):
    return json.dumps(value(rng, json.loads(sample))) if rng.random() < 0.8 else text(rng, sample)


def require_value_or_refusal(parse, damage, *samples, rounds=ROUNDS):
    rng = random.Random(9)
    for sample in samples:
        assert parse(sample), f"{sample!r} is no good sample"
    for given in [
        *(["[" * 5000] if damage is stored else []),
        *(damage(rng, rng.choice(samples)) for _ in range(rounds)),
    ]:
        try:
            parse(given)
        except Refusal as refusal:
            assert refusal.cause and refusal.fix
        except Exception as error:
            shown = re.sub(r"(.)\1{40,}", r"\1\1\1...", ascii(given))
            raise AssertionError(f"{error!r:.200} for {shown:.1000}") from error
