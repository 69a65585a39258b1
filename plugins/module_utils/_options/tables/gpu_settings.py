"""The options of nvidia_gpu_settings. `_options/gpu_settings.py` reads their values."""

from __future__ import annotations

from ..option import Option
from .install import state_option

GPU_SETTINGS = {
    "state": state_option("nvidia_gpu_settings_state", "Each GPU gets back what it had before."),
    "mig": Option(
        "nvidia_gpu_settings_mig",
        "The MIG instances of each GPU, such as C({3g.40gb: 1, 1g.10gb: 4}); the name of a configuration in the"
        " mig-parted file; or V(false) to turn MIG off.",
    ),
    "mig_file": Option(
        "nvidia_gpu_settings_mig_file",
        "A mig-parted file on the controller, by its absolute path or relative to where Ansible is started.",
        type="str",
    ),
    "power_limit": Option("nvidia_gpu_settings_power_limit", "In watts, or V(default)."),
    "ecc": Option("nvidia_gpu_settings_ecc", "V(true) or V(false). A change takes effect at the next boot."),
    "compute_mode": Option("nvidia_gpu_settings_compute_mode", "V(default), V(exclusive_process) or V(prohibited)."),
    "clocks": Option(
        "nvidia_gpu_settings_clocks",
        "Locked clocks in MHz: V(1410), the range C([1200, 1410]), or C({gpu: 1410, memory: 1215}). V(default) unlocks"
        " them.",
    ),
    "per_gpu": Option(
        "nvidia_gpu_settings_per_gpu",
        "Settings for some GPUs. Each entry has C(gpus), which lists indexes, models or UUIDs, and any of C(mig),"
        " C(power_limit), C(ecc), C(compute_mode) and C(clocks). A later entry wins over what comes before it.",
    ),
}
SETTING_OPTIONS = ("mig", "power_limit", "ecc", "compute_mode", "clocks")
