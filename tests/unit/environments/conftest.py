import os

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import UPSTREAMS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments import index

from tests.unit.installers.conftest import host  # noqa: F401
from tests.unit.trust.users import public  # noqa: F401

from .site import serving


@pytest.fixture
def site(request, public, host, monkeypatch):  # noqa: F811
    """This machine's own settings of pip are hidden, and the public indexes are the test's server."""
    for name in [name for name in os.environ if name.startswith("PIP_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(index, "_PIP_FILES", (str(public / "pip.conf"),))
    with serving(public, with_pip=bool(request.node.get_closest_marker("slow"))) as found:
        monkeypatch.setitem(UPSTREAMS, "pypi", f"{found.url}/simple")
        monkeypatch.setitem(UPSTREAMS, "pytorch", found.url)
        yield found
