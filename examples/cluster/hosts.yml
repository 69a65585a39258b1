---
# ansible-playbook -i examples/cluster/hosts.yml gpufleet.nvidia.provision
# docs/first-job.md has the steps from there to a job.
all:
  hosts:
    head:  # runs slurmctld, and has no GPU
  children:
    gpu_nodes:
      hosts:
        gpu01:
