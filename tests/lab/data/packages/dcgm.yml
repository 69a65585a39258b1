---
# Relations and the unit follow cmake/packaging.cmake and config-files/systemd of NVIDIA/DCGM.
- repos: &all [ubuntu2404, debian12, rhel9]
  each: [{V: 4.5.3}, {V: 4.7.0}]
  variants: [{C: "12"}, {C: "13"}]
  vars: {FOUR: datacenter-gpu-manager-4, SAME: "(= 1:<V>-1)"}
  defaults: {version: "1:<V>-1"}
  packages:
    <FOUR>-core:
      conflicts: datacenter-gpu-manager
      files:
        /usr/bin/nv-hostengine: "@guest dcgm nv-hostengine"
        /usr/lib/systemd/system/nvidia-dcgm.service: |
          [Unit]
          Description=NVIDIA DCGM service

          [Service]
          ExecStart=/usr/bin/nv-hostengine -n --service-account nvidia-dcgm
          Restart=on-abort

          [Install]
          Alias=dcgm.service
          WantedBy=multi-user.target
    <FOUR>-cuda<C>: {depends: <FOUR>-core <SAME>}
    <FOUR>-proprietary: {depends: <FOUR>-core <SAME>}
    <FOUR>-proprietary-cuda<C>: {depends: <FOUR>-cuda<C> <SAME>}

# The unit follows packaging/ of NVIDIA/dcgm-exporter. The package's scripts are not public, so this one does the
# worst: it starts the unit at once.
- repos: *all
  packages:
    datacenter-gpu-manager: {version: "1:3.3.9-1"}
    datacenter-gpu-manager-exporter:
      version: 4.8.4.3955-1
      depends: datacenter-gpu-manager-4-core
      after_install: systemctl daemon-reload && systemctl start nvidia-dcgm-exporter.service || true
      files:
        /usr/bin/dcgm-exporter: "@guest dcgm dcgm-exporter"
        /etc/dcgm-exporter/default-counters.csv: "DCGM_FI_DEV_GPU_TEMP, gauge, GPU temperature (in C).\n"
        /usr/lib/systemd/system/nvidia-dcgm-exporter.service: |
          [Unit]
          Description=NVIDIA DCGM-exporter service
          Wants=nvidia-dcgm.service
          After=nvidia-dcgm.service

          [Service]
          StandardOutput=append:/var/log/dcgm-exporter.log
          ExecStart=/usr/bin/dcgm-exporter -f /etc/dcgm-exporter/default-counters.csv
          Restart=on-abort

          [Install]
          WantedBy=multi-user.target
