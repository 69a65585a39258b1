---
# first, last: the driver branches that drive the GPU. switch, switches: its NVSwitch's PCI id, and how many a board has.
# bridges: its switches are not on the PCI bus, and are managed through this many ConnectX-7 functions.
# nvlinks, nvlink_speed: how many links it has, and each one's GB/s.
# a10-4q is a vGPU, which no ordinary driver drives.
gpus:
  k80:
    {name: Tesla K80, device: 102d, architecture: Kepler, capability: "3.7", memory: 11441,
     flavours: [proprietary], first: 0, last: 470}
  v100:
    {name: Tesla V100-SXM2-32GB, device: 1db5, architecture: Volta, capability: "7.0", memory: 32768,
     flavours: [proprietary], first: 384, last: 580, switch: 1ac2, switches: 6, nvlinks: 6, nvlink_speed: "25.781"}
  t4:
    {name: Tesla T4, device: 1eb8, architecture: Turing, capability: "7.5", memory: 15360,
     flavours: [open, proprietary], first: 410}
  a100:
    {name: NVIDIA A100-SXM4-40GB, device: 20b0, architecture: Ampere, capability: "8.0", memory: 40960,
     flavours: [open, proprietary], first: 450, mig: Disabled, switch: 1af1, switches: 6, nvlinks: 12, nvlink_speed: "25"}
  a10-4q:
    {name: NVIDIA A10-4Q, device: "2236", subsystem_device: 14bb, architecture: Ampere, capability: "8.6", memory: 4096,
     flavours: [], first: 460}
  l4:
    {name: NVIDIA L4, device: 27b8, architecture: Ada Lovelace, capability: "8.9", memory: 23034,
     flavours: [open, proprietary], first: 525}
  h100:
    {name: NVIDIA H100 80GB HBM3, device: "2330", subsystem_device: 16c1, architecture: Hopper, capability: "9.0",
     memory: 81559, flavours: [open, proprietary], first: 525, mig: Disabled, switch: 22a3, switches: 4,
     nvlinks: 18, nvlink_speed: "26.562"}
  b200:
    {name: NVIDIA B200, device: "2901", architecture: Blackwell, capability: "10.0", memory: 183359,
     flavours: [open], first: 570, mig: Disabled, bridges: 4, nvlinks: 18, nvlink_speed: "53.125"}
  rtx-pro-6000:
    {name: NVIDIA RTX PRO 6000 Blackwell Server Edition, device: 2bb5, architecture: Blackwell, capability: "12.0",
     memory: 97887, flavours: [open], first: 575, mig: Disabled}

# On every host: a host bridge, the management controller's display, and a network card.
others:
  - {address: "0000:00:00.0", vendor: "8086", device: 09a2, class: "060000", numa_node: "-1"}
  - {address: "0000:04:00.0", vendor: 1a03, device: "2000", class: "030000"}
  - {address: "0000:05:00.0", vendor: 15b3, device: "1021", class: "020700"}
