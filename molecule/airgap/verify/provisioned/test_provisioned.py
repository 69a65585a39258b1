from tests.integration.install.fleet import driver_versions, loaded


def test_the_nodes_own_repositories_are_enabled_and_out_of_reach(node):
    refresh = (
        "dnf makecache" if node.uses_rpm else "apt-get -o Acquire::Retries=0 update -o APT::Update::Error-Mode=any"
    )
    result = node.run(refresh, check=False)
    assert result.returncode and "connect" in result.stderr.lower()


def test_the_whole_stack_is_there(node):
    assert loaded(node) == ("570.211.01", "open") and driver_versions(node) == {"570.211.01"}
    assert "release 12.8" in node.run("bash -lc 'nvcc --version'").stdout
    assert {"libcudnn9-cuda-12", "nvidia-container-toolkit", "dkms"} <= set(node.snapshot()["packages"])


def test_fabric_manager_runs_and_the_module_stream_is_enabled(lab):
    lab.hosts["ubuntu-node"].run("systemctl is-active nvidia-fabricmanager")
    assert "stream=570-open" in lab.hosts["rocky-node"].run("cat /etc/dnf/modules.d/nvidia-driver.module").stdout


def test_no_repository_was_added_and_no_package_file_is_left(node, fresh):
    def entries(snapshot):
        return {path: digest for path, digest in snapshot["files"].items() if path.endswith((".repo", ".sources"))}

    assert entries(node.snapshot()) == entries(fresh[node.name]) != {}
    assert node.run("find /var/cache/gpufleet /var/tmp -name '*.deb' -o -name '*.rpm'").stdout == ""


def test_the_builders_are_as_they_were(lab, fresh):
    for name in ("ubuntu-builder", "rocky-builder"):
        assert lab.hosts[name].snapshot() == fresh[name]
        assert lab.hosts[name].run("ls -A /var/cache/gpufleet", check=False).stdout == ""
