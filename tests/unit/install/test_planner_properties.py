"""Every answer of the planner, against rules written here from the vendors' tables and not from the catalog."""

import random
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from packaging.requirements import Requirement

from .hosts import host, running

ANY = (99,)
# Code built for X.y runs on a later X.z, so the T4 takes Volta's toolkits and the L4 Ampere's.
# Capability, branches, toolkits, the only flavour, and cuDNN releases.
GPUS = {
    "K80": ((3, 7), (0, 470), ((0,), (11, 8)), "proprietary", ((0,), (8, 9))),
    "P100": ((6, 0), (0, 580), ((8, 0), (12, 9)), "proprietary", ((0,), (9, 10))),
    "V100": ((7, 0), (0, 580), ((9, 0), (12, 9)), "proprietary", ((0,), (9, 10))),
    "T4": ((7, 5), (410, 999), ((9, 0), ANY), None, ((7, 3), ANY)),
    "A100": ((8, 0), (450, 999), ((11, 0), ANY), None, ((8, 0), ANY)),
    "L4": ((8, 9), (525, 999), ((11, 0), ANY), None, ((8, 0), ANY)),
    "H100": ((9, 0), (520, 999), ((11, 8), ANY), None, ((8, 6), ANY)),
    "GH200": ((9, 0), (535, 999), ((11, 8), ANY), "open", ((8, 6), ANY)),
    "B200": ((10, 0), (570, 999), ((12, 8), ANY), "open", ((9, 7), ANY)),
    "RTX5090": ((12, 0), (570, 999), ((12, 8), ANY), "open", ((9, 7), ANY)),
}
FULL_SUPPORT = {470: (11, 4), 535: (12, 2), 550: (12, 4), 570: (12, 8), 580: (13, 0), 595: (13, 2), 620: (13, 5)}
FIRST_COMPILING = {"debian 13": (13, 0), "ubuntu 26.04": (13, 2)}  # with their glibc
SYSTEMS = ["ubuntu 22.04", "ubuntu 24.04", "ubuntu 26.04", "debian 12", "debian 13", "rhel 8", "rocky 9", "rocky 10"]
VARIABLES = {
    "driver": [470, 535, 570, "580.95.05", 581, 595, 620, 700, "none"],
    "cuda": ["9.0", "10.2", 11, "11.8", 12, "12.4.1", "12.7", "12.9", "13.0", "13.5", 14, ["12.9", "11.8"], "none"],
    "cudnn": [7, 8, 9, "9.3", "9.10", "9.14", 10, "none"],
    "kernel_modules": ["open", "proprietary"],
    "source": ["nvidia", "distro"],
    "framework": [
        *(
            "torch",
            "torch<2.7",
            "torch>=2.11",
            "tensorflow",
            "tensorflow==2.12",
            "tensorflow<2.4",
            "jax",
            "jax[cuda13]",
        ),
        *(f"torch==2.{minor}" for minor in range(0, 16, 2)),
        ["torch>=2.8", "jax"],
    ],
    "allow_replace": [True],
    "compat": [True],
}


def pair(version):
    return tuple(map(int, version.split(".")[:2]))


def floor(cuda):
    return {9: 384, 10: 410, 11: 450, 12: 525}.get(cuda[0], 580)


def capability_range(name, release, cuda):
    if name == "jax":
        return (7, 5) if cuda[0] == 13 else (5, 0), ANY
    if name == "tensorflow":
        return (6, 0) if release >= (2, 17) else (5, 0) if release >= (2, 13) else (3, 5), (7, 5) if release < (
            2,
            4,
        ) else ANY
    if cuda < (12, 8):
        return (3, 7) if cuda[0] == 11 else (5, 0), (8, 9) if cuda == (11, 7) else (9, 0)
    return (7, 0) if cuda[0] == 12 and (2, 8) <= release <= (2, 10) else (7, 5), (12, 1)


def check_driver(stack, gpus, options, installed):
    driver = stack["driver"]
    branch = int(driver["branch"])
    if installed and driver["version"] == installed:
        return
    assert not installed or options.get("allow_replace")
    assert branch >= 515 if driver["kernel_modules"] == "open" else branch <= 610
    for _, branches, _, flavour, _ in map(GPUS.get, gpus):
        assert branches[0] <= branch <= branches[1] and flavour in (None, driver["kernel_modules"])


def check_request(stack, options):
    for option, key in (("driver", "branch"), ("kernel_modules", "kernel_modules"), ("source", "source")):
        if stack["driver"] and options.get(option, "auto") != "auto":
            assert str(options[option]).startswith(stack["driver"][key])
    cuda = options.get("cuda", "auto")
    if cuda not in ("auto", "none"):
        cuda = cuda if isinstance(cuda, list) else [cuda]
        assert len(cuda) == len(stack["toolkits"])
        for wanted, entry in zip(cuda, stack["toolkits"]):
            assert pair(entry["cuda"])[: len(pair(str(wanted)))] == pair(str(wanted))
    if options.get("cudnn", "auto") not in ("auto", "none"):
        assert all(f"{entry['cudnn']}.".startswith(f"{options['cudnn']}.") for entry in stack["toolkits"])


def check_libraries(stack, gpus, options, branch):
    for entry in stack["toolkits"]:
        cuda, cudnn = (entry[key] and pair(entry[key]) for key in ("cuda", "cudnn"))
        for _, _, toolkits, _, releases in map(GPUS.get, gpus):
            assert not cuda or toolkits[0] <= cuda <= toolkits[1]
            assert not cudnn or releases[0] <= cudnn <= releases[1]
        if cuda and branch:
            through_compat = any(f"cuda-{entry['cuda']}/compat" in warning for warning in stack["warnings"])
            assert branch >= floor(cuda) or through_compat
            assert not through_compat or (options["compat"] and "RTX5090" not in gpus)
            if FULL_SUPPORT.get(branch, ANY) < cuda < (14,) and not through_compat:
                assert any("minor-version" in warning for warning in stack["warnings"])
        if cuda and cudnn:
            assert (
                {11: (8, 0), 12: (8, 8), 13: (9, 12)}.get(cuda[0], (0,)) <= cudnn <= ((9, 10) if cuda[0] < 12 else ANY)
            )


def check_frameworks(stack, gpus, options, branch):
    texts = options.get("framework") or []
    texts = [texts] if isinstance(texts, str) else texts
    assert len(texts) == len(stack["frameworks"])
    for text, chosen in zip(texts, stack["frameworks"]):
        requirement, cuda = Requirement(text), pair(chosen["cuda"])
        assert requirement.name == chosen["name"] and requirement.specifier.contains(chosen["version"])
        assert "cuda13" not in text or cuda[0] == 13
        lowest, highest = capability_range(chosen["name"], pair(chosen["version"]), cuda)
        assert all(lowest <= GPUS[gpu][0] <= highest for gpu in gpus)
        assert not branch or branch >= floor(cuda)


def check(stack, facts, gpus, options, installed):
    first = FIRST_COMPILING.get("{distribution} {release}".format(**facts["host"]), ())
    if not any("gets only its libraries" in warning for warning in stack["warnings"]):
        assert all(pair(entry["cuda"]) >= first for entry in stack["toolkits"] if entry["cuda"])
    if stack["driver"]:
        check_driver(stack, gpus, options, installed)
    branch = int(stack["driver"]["branch"]) if stack["driver"] else installed and int(installed[:3])
    check_request(stack, options)
    check_libraries(stack, gpus, options, branch)
    check_frameworks(stack, gpus, options, branch)


def cases(seed):
    chance = random.Random(seed)
    for _ in range(1000):
        gpus, system = chance.sample(sorted(GPUS), chance.choice([1, 1, 2])), chance.choice(SYSTEMS)
        installed = chance.choice([None, None, "535.261.03", "570.211.01", "580.95.05"])
        flavours = {GPUS[gpu][3] for gpu in gpus} - {None}
        if (
            not installed
            or len(flavours) > 1
            or not all(GPUS[gpu][1][0] <= int(installed[:3]) <= GPUS[gpu][1][1] for gpu in gpus)
        ):
            facts, installed = host(*gpus, system=system), None
        else:
            facts = running(installed, *gpus, system=system, flavour=next(iter(flavours), "open"), source="nvidia")
        yield (
            facts,
            gpus,
            {name: chance.choice(values) for name, values in VARIABLES.items() if chance.random() < 0.3},
            installed,
        )


@pytest.mark.parametrize("seed", range(4))
def test_every_answer_and_every_alternative_obeys_the_rules(seed):
    answers = alternatives = 0
    for facts, gpus, options, installed in cases(seed):
        print(facts["host"], gpus, options, installed)  # the last line names the case that failed
        stack = resolve_stack(facts, **options)
        if not stack["conflicts"]:
            answers += 1
            check(stack, facts, gpus, options, installed)
            continue
        (conflict,) = stack["conflicts"]
        assert re.fullmatch(r"[^\n]+\. Fix: [A-Z].+\.", conflict) and "None" not in conflict
        # Only hardware that no driver serves is left without an alternative.
        assert stack["alternatives"] or resolve_stack(facts)["conflicts"], conflict
        for alternative in stack["alternatives"]:
            alternatives += 1
            resolved = resolve_stack(facts, **{**options, **alternative})
            assert resolved["conflicts"] == [], alternative
            check(resolved, facts, gpus, {**options, **alternative}, installed)
    assert answers > 300 and alternatives > 300
