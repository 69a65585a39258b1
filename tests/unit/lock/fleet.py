"""The hosts of a play as the controller's actions see them, from plain variables."""

from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import Variables


class FakeFleet:
    """Every host is in the group `cluster`. `limit` names those that are in the run."""

    def __init__(self, variables, limit=None, check_mode=False):
        self.groups = {"all": list(variables), "cluster": list(variables)}
        self.hosts = limit or list(variables)
        self.active, self.first = set(self.hosts), self.hosts[0]
        self.left_out, self.check_mode = {}, check_mode
        self._variables = {
            host: {"inventory_hostname": host, "groups": self.groups, "group_names": ["cluster"], **own}
            for host, own in variables.items()
        }

    def stored(self, host):
        return self._variables[host]

    def result(self, host, register):
        return self.stored(host).get(register, {})

    def variables(self, host):
        return Variables(self.stored(host))

    def values(self, host, names):
        return self.variables(host).given(names)

    def value(self, host, variable):
        return self.stored(host).get(variable)
