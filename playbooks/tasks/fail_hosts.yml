---
- name: Fail the hosts with an error
  ansible.builtin.fail:
    msg: "{{ __provision_outcome.error or __provision_outcome.plan.msg }}"
  when:
    - __provision_outcome is defined and __provision_outcome.skipped == ''
    - >-
      __provision_outcome.error | length > 0
      or __provision_outcome.plan is failed or __provision_outcome.plan is unreachable
