"""Our settings for needrestart, read by Perl as needrestart reads them."""

import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.needrestart import SETTINGS

SKIPPED = r"""
use strict;
our %nrconf = (override_rc => {qr(^dbus) => 0});
eval do { local $/; <STDIN> };
die $@ if $@;
my $table = $nrconf{override_rc};
for my $unit (@ARGV) { print "$unit\n" if grep { $unit =~ $_ && !$table->{$_} } keys %$table }
"""


@pytest.mark.skipif(not shutil.which("perl"), reason="needs perl")
def test_the_daemons_under_jobs_are_not_restarted_and_others_still_are():
    spared = [f"{name}.service" for name in ("dbus", "nvidia-fabricmanager", "nvidia-imex", "nvidia-persistenced")]
    units = [*spared, "ssh.service", "nvidia-dcgm-exporter.service"]
    done = subprocess.run(["perl", "-e", SKIPPED, *units], input=SETTINGS.data, capture_output=True, check=True)
    assert done.stdout.decode().split() == spared
