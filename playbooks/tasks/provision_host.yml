---
- name: Change this host
  block:
    # A host that drops off the network leaves the run at once, and the table must still say so.
    - name: Mark the host as under way
      ansible.builtin.set_fact:
        __provision_outcome: "{{ __provision_outcome | combine({'unreachable': true}) }}"

    - name: Find the hosts that the bundle has failed  # noqa: run-once[task]
      ansible.builtin.set_fact:
        __provision_lacking: >-
          {{ ansible_play_hosts_all | zip(ansible_play_hosts_all | map('extract', hostvars, '__stack_plan'))
             | selectattr('1.bundle', 'defined') | selectattr('1', 'failed') | map('first') | list }}
      run_once: true
      # Only with a bundle: it reads every host, again for each batch of gpufleet_serial.
      when: ansible_play_batch | map('extract', hostvars, '__stack_plan') | selectattr('bundle', 'defined') | list != []

    - name: Change no host from a bundle that is incomplete
      ansible.builtin.fail:
        msg: >-
          Not changed, since the bundle does not serve {{ __provision_lacking[:5] | join(', ') }}.
          Fix: Copy the bundle again, or build it again for those hosts. Or leave them out with --limit.
      when: __stack_plan.bundle is defined and __provision_lacking | length > 0

    - name: Driver
      ansible.builtin.import_role:
        name: gpufleet.nvidia.nvidia_driver
        tasks_from: change
        rolespec_validate: false

    - name: CUDA Toolkit
      ansible.builtin.import_role:
        name: gpufleet.nvidia.cuda_toolkit
        tasks_from: change
        rolespec_validate: false

    - name: CuDNN
      ansible.builtin.import_role:
        name: gpufleet.nvidia.cudnn
        tasks_from: change
        rolespec_validate: false

    - name: Container toolkit
      ansible.builtin.include_role:
        name: gpufleet.nvidia.nvidia_container_toolkit
        tasks_from: change
        rolespec_validate: false
      when: __stack_plan.steps.container | default([]) | length > 0

  rescue:
    - name: Keep the error for the table
      ansible.builtin.set_fact:
        __provision_outcome: "{{ __provision_outcome | combine({'error': __provision_failures[0].msg}) }}"
      vars:
        __provision_failures: >-
          {{ ansible_failed_result.results | default([ansible_failed_result]) | select('failed') | list }}

- name: Prove that it works
  ansible.builtin.import_tasks: verify_host.yml
  vars:
    __verify_skip: "{{ __stack_plan.steps.verify[0].skip }}"
  when:
    - __stack_plan.steps.verify | default([]) | length > 0
    - not ansible_check_mode or __stack_plan.steps.values() | select | list | length == 1
    - __provision_outcome.error == ''
    - not __nvidia_driver_result.reboot_required | default(false)

- name: Read the host again
  gpufleet.nvidia.nvidia_gpu_facts:
    timeout: "{{ gpufleet_facts_timeout | default(omit, true) }}"
    search_paths: >-
      {{ gpufleet_facts_search_paths | default([]) | gpufleet.nvidia.as_list('gpufleet_facts_search_paths')
         + __stack_plan.prefixes | default([]) }}
  register: __provision_reading
  ignore_errors: true
  when: not ansible_check_mode or __verify_result is not skipped

- name: Keep the outcome for the table
  ansible.builtin.set_fact:
    __provision_outcome: "{{ __provision_outcome | combine(__provision_news) }}"
  vars:
    __provision_news:
      unreachable: false
      driver: "{{ __nvidia_driver_result }}"
      containers: "{{ __nvidia_container_toolkit_result }}"
      facts: "{{ __provision_reading.ansible_facts.nvidia_gpu | default({}) }}"
      checks: "{{ __verify_result.summary | default('') }}"
      error: >-
        {{ __provision_outcome.error
           or __verify_result | gpufleet.nvidia.verify_faults(reading=__provision_reading) | join(' ') }}
