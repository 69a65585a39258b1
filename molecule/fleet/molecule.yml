---
# The clean upgrade. What goes wrong on the same fleet is in tests/integration/upgrade.
ansible:
  playbooks:
    converge: converge.yml

verifier:
  directory: ${MOLECULE_SCENARIO_DIRECTORY}/verify

scenario:
  name: fleet
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
  converge_sequence: [create, prepare, converge]
