---
DOCUMENTATION:
  name: host_selection
  short_description: Decide from a host's GPU facts whether it is selected
  version_added: 0.1.0
  author: The gpufleet.nvidia contributors
  description:
    - This is how the playbooks of the collection apply C(gpufleet_where).
    - A host whose facts could not be read is not selected.
    - An expression with a misspelt field, an unquoted value or a comparison that can never hold is an error.
  requirements:
    - jmespath, where O(where) is given
  positional: where
  options:
    _input:
      description: The registered result of M(gpufleet.nvidia.nvidia_gpu_facts).
      type: dict
      required: true
    where:
      description:
        - A JMESPath expression over C(ansible_facts.nvidia_gpu).
        - Without one, a host is selected if it was read or the task was skipped.
      type: str

EXAMPLES: |
  - name: Read the GPU facts
    gpufleet.nvidia.nvidia_gpu_facts:
    register: reading
    ignore_unreachable: true

  - name: Say which hosts have Hopper GPUs
    ansible.builtin.debug:
      msg: Hopper
    when: (reading | gpufleet.nvidia.host_selection("gpus[?architecture == 'hopper']")).selected

RETURN:
  _value:
    description: The decision.
    type: dict
    contains:
      selected:
        description: Whether the host was read and matches.
        type: bool
      unread:
        description: >-
          Empty, or for a host that was not read its C(message) and C(status), V(unreachable), V(failed) or V(skipped).
        type: dict
