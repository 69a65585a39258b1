"""After the first run."""

import os
import re
from pathlib import Path


def test_the_table_calls_the_host_verified(host):
    log = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "ansible.log").read_text()
    table = log.rpartition("TASK [Show the result]")[2]
    assert re.search(rf"^{host.backend.get_hostname()} .* changed; checks: \d+ passed$", table, re.MULTILINE), table


def test_no_vault_is_left_among_the_repositories(host):
    assert host.run("grep -rls vault /etc/yum.repos.d /etc/dnf; ls /var/cache/dnf | grep vault").stdout == ""
