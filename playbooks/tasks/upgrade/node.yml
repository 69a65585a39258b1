---
- name: Check that the plan still holds
  gpufleet.nvidia.nvidia_upgrade:
    from_variables: true
    step: begin
  register: __upgrade_begun
  become: true
  ignore_errors: true

- name: Drain and switch
  block:
    - name: Drain and switch
      ansible.builtin.include_tasks: switch.yml
      when: __upgrade_begun.next | default('') in ['drain', 'advance']

    - name: Decide whether the node may return
      gpufleet.nvidia.fleet_rollout:
        step: review
      register: __upgrade_review

  rescue:
    - name: Give up, if no package has moved yet
      gpufleet.nvidia.nvidia_upgrade:
        from_variables: true
        step: cancel
      register: __upgrade_last
      become: true
      ignore_errors: true

    - name: Decide whether the node may return after the failure
      gpufleet.nvidia.fleet_rollout:
        step: review
        after_failure: true
      register: __upgrade_review

- name: Return to service, or say why not
  block:
    - name: Return to service
      ansible.builtin.import_tasks: return.yml

    - name: Note how this node ended
      gpufleet.nvidia.fleet_rollout:
        step: record

  rescue:
    - name: Note that this node did not return
      gpufleet.nvidia.fleet_rollout:
        step: record
        after_failure: true
