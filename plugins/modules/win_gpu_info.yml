---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
DOCUMENTATION:
  module: win_gpu_info
  short_description: Internal. Read a Windows host's GPUs, toolkits and cuDNN
  version_added: 0.7.0
  author: The gpufleet.nvidia contributors (!UNKNOWN)
  description:
    - Internal to this collection. It can change or go in any release.
    - The controller makes the facts of M(gpufleet.nvidia.nvidia_gpu_facts) and the plan from what it returns.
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
    prefixes:
      description: Folders to describe, beside those that it finds.
      type: list
      elements: str
      default: []
    search_paths:
      description: More folders in which to look for toolkits, three levels deep.
      type: list
      elements: str
      default: []
    sources:
      description: Files whose size and time are wanted.
      type: list
      elements: str
      default: []
    smi_seconds:
      description: How long to wait for C(nvidia-smi). With V(0) it is not asked.
      type: float
      default: 0

EXAMPLES: |
  - name: Read a Windows host
    gpufleet.nvidia.nvidia_gpu_facts:
    when: gpufleet_windows | default(false)

RETURN: {}
