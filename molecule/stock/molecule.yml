---
# The rest is in .config/molecule/config.yml.
scenario:
  name: stock
  test_sequence:
    - create
    - check
    - verify ../shared/verify/checked
    - converge
    - verify verify
    - side_effect ../shared/clear_mirror_log.yml
    - idempotence
    - verify ../shared/verify/idempotent ../shared/verify/installed
    - side_effect
    - verify ../shared/verify/removed
    - destroy
