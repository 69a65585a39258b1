---
# Shared by every scenario. A scenario adds lab/hosts.yml, and lab/expected.yml for the verifier.
prerun: false
dependency:
  name: galaxy
  enabled: false

ansible:
  env:
    ANSIBLE_INJECT_FACT_VARS: "false"
    # The verifier reads the recap of the check run from it.
    ANSIBLE_LOG_PATH: ${MOLECULE_EPHEMERAL_DIRECTORY}/ansible.log
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --diff
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    side_effect: ../shared/remove.yml
    destroy: ../shared/destroy.yml

verifier:
  name: testinfra
  directory: ${MOLECULE_PROJECT_DIRECTORY}/molecule/shared/verify/installed
  options:
    connection: ansible
    ansible-inventory: ${MOLECULE_EPHEMERAL_DIRECTORY}/inventory/lab.yml

scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]
  test_sequence:
    - create
    - check
    - verify ../shared/verify/checked
    - converge
    - side_effect ../shared/clear_mirror_log.yml
    - idempotence
    - verify ../shared/verify/idempotent ../shared/verify/installed
    - side_effect
    - verify ../shared/verify/removed
    - destroy
