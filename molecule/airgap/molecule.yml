---
# The rest is in .config/molecule/config.yml.
ansible:
  playbooks:
    prepare: prepare.yml
    converge: converge.yml
    side_effect: upgrade.yml

scenario:
  name: airgap
  test_sequence:
    - create
    - prepare
    - converge
    - idempotence
    - verify verify/provisioned
    - side_effect
    - verify verify/upgraded
    - destroy
