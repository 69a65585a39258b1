"""One system of each family."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system

SYSTEM = {
    "ubuntu": find_system("ubuntu", "24.04"),
    "debian": find_system("debian", "12"),
    "el": find_system("rocky", "9"),
}
