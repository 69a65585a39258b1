---
- name: Install or remove CUDA Toolkits (about 4 GB and 5 minutes each)
  gpufleet.nvidia.cuda_toolkit:
    planned: "{{ __cuda_toolkit_step }}"
  loop: "{{ __stack_plan.steps.toolkit }}"
  loop_control:
    loop_var: __cuda_toolkit_step
    label: "CUDA {{ __cuda_toolkit_step.version }} {{ __cuda_toolkit_step.state }}"
