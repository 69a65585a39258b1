---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
DOCUMENTATION:
  module: win_cuda_checks
  short_description: Internal. Run CUDA's checks on a Windows host
  version_added: 0.7.0
  author: The gpufleet.nvidia contributors (!UNKNOWN)
  description:
    - Internal to this collection. It can change or go in any release.
    - M(gpufleet.nvidia.cuda_verify) chooses the checks, and judges their output.
  attributes:
    check_mode:
      description: Can run in check mode.
      support: full
    diff_mode:
      description: Returns what changed when in diff mode.
      support: none
    platform:
      description: The systems that it runs on. It is tested under Wine, and not on Windows.
      support: full
      platforms: windows
  options:
    runs:
      description: Each is a program with its arguments, or a DLL with a question for it.
      type: list
      elements: dict
      required: true
    timeout:
      description: Seconds for each.
      type: float
      required: true

EXAMPLES: |
  - name: Verify a Windows host
    gpufleet.nvidia.cuda_verify:
    when: gpufleet_windows | default(false)

RETURN: {}
