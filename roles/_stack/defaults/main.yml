---
# A role that is used alone still heeds the others' versions. They are repeated here because
# default() would turn the number 9.1 into text on ansible-core 2.16, and hide that it may mean 9.10.
nvidia_driver_version: auto  # noqa: var-naming[no-role-prefix]
cuda_toolkit_version: auto  # noqa: var-naming[no-role-prefix]
cudnn_version: auto  # noqa: var-naming[no-role-prefix]
