"""The options of nvidia_bundle and of the playbook bundle."""

from __future__ import annotations

from ..option import FROM_VARIABLES, Option, switch, task_option

BUNDLE = {
    **FROM_VARIABLES,
    "dest": Option("gpufleet_bundle_dir", "Its directory on the controller.", type="str", default="gpufleet-bundle"),
    "tar": Option("gpufleet_bundle_tar", "A C(.tar) file on the controller to pack O(dest) into.", type="str"),
    "nodes": Option(
        "gpufleet_bundle_for",
        "The path of the JSON that the playbook C(gpufleet.nvidia.report) wrote, a list, or a YAML file with a list. An"
        " entry has C(os), C(kernel) and C(gpus), and may have C(name), C(architecture), C(nvswitch), C(secure_boot)"
        " and the keys of O(wishes). Or it has C(name), the C(facts) of a host, and C(wishes). Without nodes nothing is"
        " built, and O(dest) is only summed up and packed.",
    ),
    "wishes": task_option("The variables that decide the stack, such as C(nvidia_driver_version).", type="dict"),
    "stacks": Option("gpufleet_bundle_stacks", "Up to 16 mappings like O(wishes). Each is laid over every node's own."),
    "present": switch(
        "gpufleet_bundle_present",
        "Also hold the versions that the nodes have now, so that an upgrade can roll back.",
        default=True,
    ),
    "packages": Option("gpufleet_bundle_packages", "The names of further packages to hold, with what they depend on."),
    "work": task_option("Internal. Set by the action plugin.", type="dict"),
}
