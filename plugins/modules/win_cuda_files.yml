---
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
DOCUMENTATION:
  module: win_cuda_files
  short_description: Internal. Change the files and variables of a Windows host
  version_added: 0.7.0
  author: The gpufleet.nvidia contributors (!UNKNOWN)
  description:
    - Internal to this collection. It can change or go in any release.
    - It does the work of M(gpufleet.nvidia.cuda_toolkit) and M(gpufleet.nvidia.cudnn_install), which decide.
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
    manifest:
      description: Only download this key of O(addresses), and return it.
      type: str
    jobs:
      description: What to install in each prefix, or to remove from it. All are checked before the first change.
      type: list
      elements: dict
      default: []
    settings:
      description: Values of the registry, each as it was read and as it is to be.
      type: list
      elements: dict
      default: []
    addresses:
      description: The URL, login and proxy of each download.
      type: dict
    limits:
      description: Those on sizes, members, tries and waiting.
      type: dict
      required: true
    dry:
      description: Check what can be checked without a download, and change nothing.
      type: bool
      default: false

EXAMPLES: |
  - name: Install a toolkit on a Windows host
    gpufleet.nvidia.cuda_toolkit:
    when: gpufleet_windows | default(false)

RETURN: {}
