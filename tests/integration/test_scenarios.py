"""The Molecule scenarios that take minutes. As tests, they run beside the others."""

import os
import sys

import pytest

from .install.fleet import ROOT, tool

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.mark.parametrize("scenario", ["fleet", "health", "cluster", "airgap", "stock"])
def test_the_scenario_passes(scenario):
    variables = {"MOLECULE_GLOB": "molecule/*/molecule.yml", "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    run = tool("molecule", "test", "--scenario-name", scenario, cwd=ROOT, **variables)
    assert run.returncode == 0, run.stdout
