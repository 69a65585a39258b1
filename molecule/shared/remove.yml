---
- name: Remove driver, toolkit and cuDNN
  ansible.builtin.import_playbook: gpufleet.nvidia.provision
  vars:
    nvidia_driver_state: absent
    cuda_toolkit_state: absent
    cudnn_state: absent
