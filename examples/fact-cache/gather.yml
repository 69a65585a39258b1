---
# Any play that gathers facts this way keeps the cache fresh.
- name: Gather GPU facts along with Ansible's own
  hosts: all
  gather_facts: true
  vars:
    ansible_facts_modules: [smart, gpufleet.nvidia.nvidia_gpu_facts]
