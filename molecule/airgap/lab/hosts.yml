---
ubuntu-builder: {os: ubuntu}
rocky-builder: {os: rocky}
ubuntu-node: {os: ubuntu, gpus: [h100, h100], nvswitch: true}
rocky-node: {os: rocky, gpus: [a100]}
