"""The plan and uninstall, which go through all components, on a scratch host."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.planning import explain, plan_stack, read_request

from .conftest import CONTAINERS, CUDNN, DRIVER, PLAN, TOOLKIT, UNINSTALL
from .repository import OLD

STACK = {"driver_version": OLD, "toolkit_version": "13.0", "container_toolkit": {"state": "present"}}
MODULES = {"driver": DRIVER, "toolkit": TOOLKIT, "cudnn": CUDNN, "container": CONTAINERS}


def provision(host):
    """Makes the calls that the plan returns, as the roles do. Returns the components that had one."""
    before = host.files()
    steps = host.run(PLAN, dry=True, **STACK).steps
    assert host.files() == before
    for name, module in MODULES.items():
        for step in steps[name]:
            host.run(module, **{key: value for key, value in step.items() if key in module[0] and value is not None})
    return [name for name in MODULES if steps[name]]


def test_the_plans_steps_leave_nothing_to_do(host):
    assert provision(host) == list(MODULES)
    requests = host.requests
    assert (provision(host), host.requests) == ([], requests)


def test_uninstall_leaves_the_host_as_it_was(host):
    before = host.files()
    provision(host)
    assert not host.converge(UNINSTALL).reboot_required
    assert host.files() == before


def test_a_dependency_that_someone_has_asked_for_since_stays(with_driver):
    with_driver.update("automatic", {"make": None})
    with_driver.converge(UNINSTALL)
    assert {"make", "dkms"} & set(with_driver.read("packages")) == {"make"}


def test_nothing_is_removed_beside_a_job(with_driver):
    with_driver.start_job()
    with pytest.raises(Refusal, match="Nothing is removed while the GPUs are in use by train"):
        with_driver.run(UNINSTALL)


@pytest.mark.parametrize(("others", "staying"), [(False, ["/opt/cuda", "/usr/local/cuda-13.0"]), (True, ["/opt/cuda"])])
def test_the_warnings_name_the_toolkits_of_others_that_stay(host, others, staying):
    host.install_by_hand("cuda-toolkit-13-0")
    host.toolkit("12.4.1", "/opt/cuda")
    notes = host.converge(UNINSTALL, others=others).notes
    assert sorted(notes) == [f"CUDA in {home} was not installed by gpufleet.nvidia, so it stays." for home in staying]
    assert ("cuda-toolkit-13-0" in host.read("packages")) != others


@pytest.mark.parametrize(
    ("component", "planned"), [("toolkit", "redistributable archives"), ("cudnn", "is the newest")]
)
def test_an_installer_replaces_only_the_reason_that_its_source_proved_wrong(with_driver, component, planned):
    def work(session):
        cuda = {"version": "13.0", "prefix": "/apps/cuda"}
        stack = plan_stack(session, read_request(session, cuda=cuda))
        before = list(stack.reasons)
        ((toolkit, cudnn),) = stack.toolkits
        explain(session, component, {"toolkit": toolkit, "cudnn": cudnn}[component].version, "It is gone.")
        assert len(before) == len(stack.reasons)
        session.result["replaced"] = [pair for pair in zip(before, stack.reasons) if pair[0] != pair[1]]

    ((old, new),) = with_driver.run(({}, work), dry=True).replaced
    assert planned in old and new == "It is gone."
