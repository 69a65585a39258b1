"""Every way of writing meets every fault. After each the old state works, and a rerun converges."""

import re

import pytest

from tests.integration.install.conftest import fleet  # noqa: F401
from tests.integration.install.fleet import ROOT

from .bench import Bench
from .faults import BEFORE_ANY_CHANGE, FAULTS, HALF_WAY, OF_SERVERS, disk_fills_half_way
from .ways import WAYS

OURS = "nvidia|cuda|cudnn"
DAMAGE = {
    "dpkg": f"dpkg --audit; dpkg-query -Wf '${{Package}}\\n' | grep -E '{OURS}' | xargs -r dpkg --verify"
    " | grep -v '^missing */usr/share/doc/'",  # the lab's images tell dpkg not to install these
    "rpm": f"rpm -qa --qf '%{{NAME}}\\n' | grep -E '{OURS}' | sort >/run/names; uniq -d /run/names;"
    " xargs -r rpm --verify --nomtime </run/names",
}
LITTER = (
    "find /etc /usr/lib/x86_64-linux-gnu /usr/lib64 /usr/local /usr/bin /opt /var/tmp /var/lib/gpufleet -maxdepth 4"
)
LITTER += r" -path '/var/tmp/gpufleet-*' -o -name '.gpufleet*~' -o -path '*/.gpufleet/work' -o -name '*.dpkg-new'"
LITTER += " -o -name '*;*'"


def snapshot(bench):
    found = bench.host.snapshot()
    found["files"].pop("/var/lib/gpufleet/upgrade.json", None)  # it notes the attempt
    return {**found["packages"], **found["files"], "holds": found["holds"]}  # flat, so a failure shows what differs


def require_works(bench, state):
    done = bench.host.run(state.proof, check=False)
    assert done.returncode == 0, f"{state.proof}\n{done.stdout}{done.stderr}"


def require_converged(bench, state, result):
    assert not result["failed"], result["msg"]
    require_works(bench, state)
    damage = bench.host.run(f"{DAMAGE['rpm' if bench.host.uses_rpm else 'dpkg']}; {LITTER}", check=False).stdout
    assert damage == ""
    again = state.ask(bench)
    assert (again["failed"], again["changed"]) == (False, False), again


def require_named(result, cause):
    assert result["failed"], result
    assert re.search(cause, result["msg"]), result["msg"]


@pytest.mark.slow
@pytest.mark.parametrize("name", WAYS)
def test_the_old_state_works_and_a_rerun_converges(fleet, name):  # noqa: F811
    """Faults that leave the host as it was share the rerun of the next one."""
    way = WAYS[name]
    bench, states, owes_rerun = Bench(fleet, way.os, way.gpus), [], False

    for fault in (fault for fault in FAULTS if fault not in way.left_out):
        print("Fault:", fault.__name__)
        if len(states) < 2:
            states = list(way.states)
            first = states[0].ask(bench)
            assert not first["failed"], first["msg"]
            before = snapshot(bench)
        old, new = states[:2]
        if fault not in OF_SERVERS:
            new.prepare(bench)
        with fault(bench, way) as cause:
            result = new.ask(bench)
        bench.heal()
        print(result.get("msg"))
        if fault in BEFORE_ANY_CHANGE:
            require_named(result, f"(?si)(?=.*Fix:).*?({cause})")
            assert snapshot(bench) == before
            require_works(bench, old)
            owes_rerun = True
            continue
        got_past = way.frees_room and fault is disk_fills_half_way and not result["failed"]
        if fault in HALF_WAY and not got_past:
            require_named(result, cause)
            if not way.in_place:
                require_works(bench, old)
            result = new.ask(bench)
        require_converged(bench, new, result)
        states, owes_rerun = states[1:], False

    if owes_rerun:
        require_converged(bench, states[1], states[1].ask(bench))


def test_every_module_that_writes_has_a_row():
    modules = {path.stem: path.read_text() for path in (ROOT / "plugins/modules").glob("*.py")}
    writing = {name for name, text in modules.items() if "run_module(" in text and not name.endswith("_info")}
    assert {name.partition(",")[0] for name in WAYS} == writing


def test_the_tests_that_cells_refer_to_exist():
    references = {reason for way in WAYS.values() for reason in way.left_out.values() if "::" in reason}
    assert references
    for path, name in (reference.split("::") for reference in references):
        assert f"def {name}(" in (ROOT / path).read_text()
