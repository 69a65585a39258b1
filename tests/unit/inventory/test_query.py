import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._query import Query

from tests.unit.report.sample import facts, no_gpu, problem

HOSTS = {
    "h100": facts(),
    "b200": facts("b200", 4, "595.112.07", ("13.2.0", "12.8.1"), [problem("warning")]),
    "bare": facts("v100", 1, None, ()),
    "cpu": no_gpu(),
}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("nvswitch", "h100"),
        (" count >= `4`\n", "h100 b200"),
        ("count", "h100 b200 bare"),
        ("!gpus", "cpu"),
        ("!(problems[?severity == 'warning'])", "h100 bare cpu"),
        ("gpus[?contains(name, 'H100')]", "h100"),
        ("gpus[0].architecture == 'volta'", "bare"),
        ("gpus[?architecture == 'feynman']", ""),
        ("contains(gpus[].architecture, 'hopper')", "h100"),
        ("starts_with(driver.loaded_version, '580')", "h100"),
        ("driver.loaded_version == '580'", "h100"),
        ("driver.loaded_version <= '580'", "h100"),
        ("driver.loaded_version != '580'", "b200 bare cpu"),
        ("driver.loaded_version < '595'", "h100"),
        ("driver.loaded_version >= '580.100'", "b200"),
        ("gpus[?compute_capability >= '9.0']", "h100 b200"),
        ("driver.loaded_version == `null` && count > `0`", "bare"),
        ("sum(gpus[].memory_total_mib) > `700000`", "b200"),
        ("length(toolkits) > `1` || driver.state == 'absent'", "b200 bare cpu"),
        ("problems[?severity != 'info'] | length(@) > `0`", "b200"),
        ("max_by(gpus, &memory_total_mib).architecture == 'hopper'", "h100"),
        ("contains(['ready', 'hidden'], driver.state)", "h100 b200"),
        ("gpus[].mig_devices[] | [?profile == '1g.10gb']", ""),
        ("gpus[?usage.gpu_percent > `50`]", ""),
        ("{n: count}.n == `1`", "bare"),
        ("not_null(driver.loaded_version, 'none') == 'none'", "bare cpu"),
        ("toolkits[:1] | [?default]", "h100 b200"),
    ],
)
def test_selects(expression, expected):
    query = Query(expression, "where")
    assert [name for name, found in HOSTS.items() if query.matches(found)] == expected.split()


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("driver.stat == 'ready'", "write state"),
        ("gpus[?arch == 'hopper']", "architecture"),
        ("gpus[?usage.temperature > `80`]", "write temperature_c"),
        ("`false` && nvswich", "write nvswitch"),
        ("gpus[?usage.gpu_percent > `50`]", "do not gather usage"),
        ("host.distribution == 'Ubuntu'", "write 'ubuntu'"),
        ("driver.state == ready", "single quotes"),
        ('driver.state == "ready"', "single quotes"),
        ("nvswitch == true", "backticks"),
        ("nvswitch == 'true'", "compares boolean with string"),
        ("!driver.reboot_required", "use parentheses"),
        ("!problems[?severity == 'error']", "use parentheses"),
        ("count > 4", "at character 9"),
        ("count = `4`", "not valid JMESPath"),
        ("nvswitch and gpus", "&&"),
        ("count == '8'", "compares number with string"),
        ("driver.loaded_version == `580`", "Versions are text"),
        ("driver.state == 'broken'", "not_loaded"),
        ("gpus[?architecture == 'Hopper']", "write 'hopper'"),
        ("contains(gpus[].architecture, 'hoper')", "write 'hopper'"),
        ("gpus.name == 'H100'", "A list has no field name"),
        ("gpus[].name == 'H100'", "filter the list"),
        ("gpus[].contains(name, 'H100')", "list of true and false"),
        ("driver[?state == 'ready']", "only on lists"),
        ("ansible_facts.nvidia_gpu.count", "leave out ansible_facts"),
        ("startswith(driver.loaded_version, '5')", "write starts_with()"),
        ("starts_with(driver.loaded_version, `580`)", "give it string"),
        ("contains(gpus, 'H100')", "never matches"),
        ("length(gpus, `1`)", "give it 1"),
        ("driver.state == 'ready' || 'hidden'", "repeat the field"),
        ("'count > `4`'", "reads no fact"),
        ("  ", "not valid JMESPath"),
        (True, "not text"),
        ("!" * 60 + "nvswitch", "nested more than 50"),
        ("(" * 900 + "count" + ")" * 900, "nested more than 50"),
        ("nvswitch || " * 200 + "count", "longer than 2000"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refuses_without_seeing_a_host(expression, advice):
    with pytest.raises(Refusal) as refusal:
        Query(expression, "gpufleet_where")
    assert str(refusal.value).startswith("gpufleet_where")
    assert advice in str(refusal.value)
