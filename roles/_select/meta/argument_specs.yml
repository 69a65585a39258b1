---
argument_specs:
  main:
    short_description: Internal. The host selection that the playbooks of this collection share
    version_added: 0.1.0
    description:
      - Refuses C(gpufleet_hosts) or C(gpufleet_serial) in the inventory, and a bad O(gpufleet_where).
      - Sets C(__gpufleet_selected) on each host. Windows hosts and network devices are never selected.
      - A host whose facts could not be read is not selected, and C(__gpufleet_unread) holds its C(status) and C(message).
    options:
      gpufleet_where:
        type: str
        description: A JMESPath expression over C(ansible_facts.nvidia_gpu). Only hosts that match it are selected.
      gpufleet_facts_timeout:
        type: float
        description: The C(timeout) of M(gpufleet.nvidia.nvidia_gpu_facts).
      gpufleet_facts_search_paths:
        type: list
        elements: path
        description: The C(search_paths) of M(gpufleet.nvidia.nvidia_gpu_facts).
