---
# ansible-playbook -i examples/mixed-fleet/hosts.yml gpufleet.nvidia.provision
all:
  children:
    training:
      hosts:
        train[01:04].example.com:
    inference:
      hosts:
        infer[01:02].example.com:
    older_gpus:
      hosts:
        volta01.example.com:
    login:
      hosts:
        login01.example.com:
