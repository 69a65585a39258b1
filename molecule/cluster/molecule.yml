---
# examples/cluster, from a bare node to a job on a MIG instance. The verifier then changes the layout, and reboots.
ansible:
  executor:
    args:
      ansible_playbook:
        - --diff
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/examples/cluster/hosts.yml
  playbooks:
    converge: converge.yml

verifier:
  directory: ${MOLECULE_SCENARIO_DIRECTORY}/verify

scenario:
  name: cluster
  test_sequence: [create, prepare, converge, idempotence, verify, destroy]
  converge_sequence: [create, prepare, converge]
