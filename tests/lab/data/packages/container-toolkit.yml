---
- repos: [container-deb, container-rpm]
  each: [{V: 1.17.8}, {V: 1.20.1}]
  defaults: {version: <V>-1}
  packages:
    libnvidia-container1: {files: {<LIB>/libnvidia-container.so.1: "@library libnvidia-container.so.1"}}
    libnvidia-container-tools:
      depends: libnvidia-container1 (>= <V>-1)
      files: {/usr/bin/nvidia-container-cli: "@guest ctk nvidia-container-cli <V>"}
    nvidia-container-toolkit-base:
      files:
        /usr/bin/nvidia-ctk: "@guest ctk nvidia-ctk <V>"
        /usr/bin/nvidia-cdi-hook: "@guest ctk nvidia-cdi-hook <V>"
        /usr/bin/nvidia-container-runtime: "@guest ctk nvidia-container-runtime <V>"
        /etc/nvidia-container-runtime/config.toml: "[nvidia-container-runtime]\nmode = \"auto\"\n"
    nvidia-container-toolkit:
      depends: nvidia-container-toolkit-base (= <V>-1), libnvidia-container-tools (= <V>-1)
      files: {/usr/bin/nvidia-container-runtime-hook: "@guest ctk nvidia-container-runtime-hook <V>"}
