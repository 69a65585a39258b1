---
# The subnet manager of B200 boards. Its version is a date, and does not follow the driver's.
- repos: [ubuntu2404, debian12, debian13, rhel9, rhel10]
  packages:
    nvlsm: {version: 2025.06.5-1, files: {/opt/nvidia/nvlsm/sbin/nvlsm: "#!/bin/sh\n"}}
