---
- name: Copy the source
  ansible.builtin.copy:
    src: count_gpus.cu
    dest: /usr/local/src/count_gpus.cu
    mode: "0644"

- name: Compile it once for each toolkit
  ansible.builtin.command:
    argv: ["{{ item.cuda_home }}/bin/nvcc", -o, "{{ gpu_app_program }}", /usr/local/src/count_gpus.cu]
    creates: "{{ gpu_app_program }}"
  vars:
    gpu_app_program: /usr/local/bin/count-gpus-{{ item.cuda_version }}
  loop: "{{ gpufleet_result.toolkits }}"
  loop_control:
    label: CUDA {{ item.cuda_version }}
