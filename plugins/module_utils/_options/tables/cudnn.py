"""The options of cuDNN."""

from __future__ import annotations

from ..option import Option, task_option
from ..parsing import AUTO
from ..placement import COMPONENT_CHOICES, METHODS
from .install import state_option
from .toolkit import ONE_TOOLKIT

CUDNN_OPTIONS = {
    "version": Option(
        "cudnn_version",
        "A quoted version such as V(9.10), a mapping from toolkit to version, V(auto) or V(none). A version may be a"
        " mapping of C(version), C(method), C(prefix), C(src), C(checksum), C(components), C(replace) and"
        " C(remote_src).",
        default=AUTO,
        in_bundle=True,
    ),
    "components": Option(
        "cudnn_components",
        "What to install. The runtime always comes. V(static) adds the static libraries, which double the size.",
        type="list",
        default=["runtime", "headers"],
        choices=COMPONENT_CHOICES["cudnn"],
        in_bundle=True,
    ),
    "state": state_option("cudnn_state"),
}

# The module cudnn_install serves one toolkit.
ONE_CUDNN = {
    **CUDNN_OPTIONS,
    **{name: ONE_TOOLKIT[name] for name in ("state", "checksum", "compat", "driver_version")},
    "version": task_option(
        "A major such as V(9), a quoted series such as V(9.10), a full version, V(auto) or V(none). V(auto) keeps a"
        " cuDNN that fits, or takes the newest for the toolkit and the GPUs. With no GPU it installs nothing.",
        default=AUTO,
    ),
    "cuda_version": task_option(
        "The CUDA to build on, such as V(12) or V(12.9). V(auto) is the default toolkit's, or with no toolkit the"
        " newest that the driver and the GPUs run.",
        default=AUTO,
    ),
    "method": task_option(
        "V(auto) follows the toolkit. For a packaged one it is packages, or an archive where they lack the version or"
        " another build has their place.",
        type="str",
        default=AUTO,
        choices=METHODS["cudnn"],
    ),
    "cuda_home": task_option(
        "The toolkit's home or the conda environment. With O(state=absent) it is all that is needed.", type="str"
    ),
    "src": task_option(
        "A URL or a path on the host, of an archive, NVIDIA's wheel, an unpacked folder or a local-repository"
        " installer. Method, version and CUDA major follow from it.",
        type="str",
        secret=True,
    ),
    "replace": task_option("Replace a cuDNN that was copied into O(cuda_home) by hand.", type="bool", default=False),
}
