"""Framework releases and their CUDA builds for Linux, oldest first.

Sources, read 2026-12: PyTorch's release matrix and build scripts, TensorFlow's tested build
configurations and wheel requirements, and JAX's build settings at each tag. The capabilities of
TensorFlow before 2.17 are not confirmed release by release, and PyTorch's 12.9 builds after 2.8 are
taken to be like their neighbours, as are the capabilities of JAX 0.12 and PyTorch 2.16.

For Arm: the build matrices of pytorch/test-infra at each release, and PyPI's files of JAX's plugins. The
capabilities of PyTorch 2.4 and 2.5 there are not confirmed. TensorFlow's wheels for Arm have no CUDA.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._version import numbers

PYTORCH_INDEX = "https://download.pytorch.org/whl/cu"
WITH_TORCH = ("torch", "torchvision", "torchaudio")  # released together there, in a build for each CUDA
OTHER_NAMES = {"pytorch": "torch", "tf": "tensorflow", "tensorflow-gpu": "tensorflow"}  # that people type


@dataclass(frozen=True)
class Build:
    cuda: str
    cudnn: str
    capabilities: str  # of its binaries on x86_64
    ptx: str | None = None  # later GPUs compile this capability's PTX at run time
    arm_capabilities: str | None = None  # None: it has no wheel for Arm
    floating_cudnn: bool = False  # pip may pick any later cuDNN 9 for it


@dataclass(frozen=True)
class FrameworkRelease:
    name: str
    series: str
    builds: tuple[Build, ...]  # the default first, then in the order to try them
    patches: tuple[int, int] = (0, 99)  # where the builds changed within a series

    @property
    def key(self) -> str:
        return f"{self.series}.{self.patches[0]}"

    @property
    def brings_libraries(self) -> bool:
        """Older TensorFlow loads the system's CUDA and cuDNN."""
        return self.name != "tensorflow" or numbers(self.series) >= (2, 14)

    @property
    def label(self) -> str:
        return self.series if self.patches == (0, 99) else self.key


_MAXWELL_ON = "5.0 6.0 7.0 7.5 8.0 8.6 9.0"
_KEPLER_ON = f"3.7 {_MAXWELL_ON}"
_TURING_ON = "7.5 8.0 8.6 9.0 10.0 12.0"
_VOLTA_ON = f"7.0 {_TURING_ON}"
_ARM_12 = "8.0 9.0 10.0 12.0"
_ARM_13 = "8.0 9.0 10.0 11.0 12.0"

_CU118 = Build("11.8", "9.1.0.70", _KEPLER_ON)
_CU118_CUDNN8 = replace(_CU118, cudnn="8.7.0.84")
_CU121 = Build("12.1", "9.1.0.70", _MAXWELL_ON)
_CU124 = Build("12.4", "9.1.0.70", _MAXWELL_ON)
_CU124_ARM = replace(_CU124, arm_capabilities="9.0")
_CU126 = Build("12.6", "9.10.2.21", _MAXWELL_ON)
_CU128 = Build("12.8", "9.10.2.21", _VOLTA_ON)
_CU126_FIRST = replace(_CU126, cudnn="9.5.1.17")
_CU128_FIRST = Build("12.8", "9.7.1.26", _TURING_ON, arm_capabilities="9.0 10.0 12.0")
_CU126_ARM = replace(_CU126, arm_capabilities="8.0 9.0")
_CU128_ARM = replace(_CU128, arm_capabilities=_ARM_12)


def _releases(name: str, all_series: str, *builds: Build) -> list[FrameworkRelease]:
    return [FrameworkRelease(name, series, builds) for series in all_series.split()]


def _build(cuda: str, cudnn: str) -> Build:
    """PyTorch's from Turing on, for both architectures."""
    return Build(cuda, cudnn, _TURING_ON, arm_capabilities=_ARM_13 if numbers(cuda) >= (13,) else _ARM_12)


def _jax(cuda: str, cudnn: str, capabilities: str) -> Build:
    return Build(cuda, cudnn, capabilities, capabilities.split()[-1], capabilities, floating_cudnn=True)


_TF_OLD = "3.5 5.0 6.0 7.0 7.5"
_TF_NEW = "6.0 7.0 8.0 8.9 9.0"
_JAX_123 = _jax("12.3", "9.1.1", "5.0 6.0 7.0 8.0 9.0")
_JAX_128 = _jax("12.8", "9.8.0", "5.0 6.0 7.0 8.0 9.0 10.0 12.0")
_JAX_129 = replace(_JAX_128, cuda="12.9")
_JAX_130 = _jax("13.0", "9.12.0", "7.5 8.0 9.0 10.0 12.0")

FRAMEWORKS = (
    *_releases("torch", "2.0", Build("11.7", "8.5.0.96", "3.7 5.0 6.0 7.0 7.5 8.0 8.6"), _CU118_CUDNN8),
    *_releases("torch", "2.1 2.2 2.3", replace(_CU121, cudnn="8.9.2.26"), _CU118_CUDNN8),
    *_releases("torch", "2.4", _CU121, _CU124_ARM, _CU118),
    *_releases("torch", "2.5", _CU124_ARM, _CU121, _CU118),
    *_releases("torch", "2.6", _CU124, replace(_CU126_FIRST, arm_capabilities="9.0"), _CU118),
    *_releases("torch", "2.7", _CU126_FIRST, _CU128_FIRST, _CU118),
    *_releases("torch", "2.8", _CU128, replace(_CU128_ARM, cuda="12.9"), _CU126),
    *_releases("torch", "2.9", _CU128_ARM, _build("13.0", "9.13.0.50"), _build("12.9", "9.10.2.21"), _CU126_ARM),
    *_releases("torch", "2.10", _CU128_ARM, _build("13.0", "9.15.1.9"), _build("12.9", "9.10.2.21"), _CU126_ARM),
    *_releases(
        "torch", "2.11", _build("13.0", "9.19.0.56"), _build("12.9", "9.17.1.4"), _build("12.8", "9.17.1.4"), _CU126_ARM
    ),
    *_releases(
        "torch",
        "2.12 2.13",
        _build("13.0", "9.20.0.48"),
        _build("13.2", "9.20.0.48"),
        _CU126_ARM,
        _build("12.9", "9.20.0.48"),
    ),
    *_releases("torch", "2.14", _build("13.0", "9.24.0.43"), _build("13.2", "9.24.0.43"), _CU126_ARM),
    *_releases("torch", "2.15", _build("13.2", "9.26.0.51"), _build("13.4", "9.26.0.51")),
    *_releases("torch", "2.16", _build("13.2", "9.28.1.4")),
    *_releases("tensorflow", "2.0", Build("10.0", "7.4", _TF_OLD)),
    *_releases("tensorflow", "2.1 2.2 2.3", Build("10.1", "7.6", _TF_OLD)),
    *_releases("tensorflow", "2.4", Build("11.0", "8.0", f"{_TF_OLD} 8.0", "8.0")),
    *_releases("tensorflow", "2.5 2.6 2.7 2.8 2.9 2.10 2.11", Build("11.2", "8.1", f"{_TF_OLD} 8.0", "8.0")),
    *_releases("tensorflow", "2.12", Build("11.8", "8.6", f"{_TF_OLD} 8.0", "8.0")),
    *_releases("tensorflow", "2.13", Build("11.8", "8.6", "5.0 6.0 7.0 8.0", "8.0")),
    *_releases("tensorflow", "2.14", Build("11.8", "8.7", "5.0 6.0 7.0 8.0", "8.0")),
    *_releases("tensorflow", "2.15", Build("12.2", "8.9", "5.0 6.0 7.0 8.0", "8.0")),
    *_releases("tensorflow", "2.16", Build("12.3", "8.9", "5.0 6.0 7.0 8.0 9.0", "9.0")),
    *_releases("tensorflow", "2.17", Build("12.3", "8.9", _TF_NEW, "9.0")),
    *_releases("tensorflow", "2.18 2.19", Build("12.5", "9.3", _TF_NEW, "9.0")),
    *_releases("tensorflow", "2.20 2.21", Build("12.5", "9.3", _TF_NEW, "9.0", floating_cudnn=True)),
    *_releases("tensorflow", "2.22", Build("12.5", "9.10.2.21", _TF_NEW, "9.0", floating_cudnn=True)),
    FrameworkRelease("jax", "0.4", (_JAX_123,), (35, 38)),
    *_releases("jax", "0.5", _JAX_123),
    *_releases("jax", "0.6", _JAX_128),
    FrameworkRelease("jax", "0.7", (_JAX_128,), (0, 0)),
    FrameworkRelease("jax", "0.7", (_JAX_129,), (1, 1)),
    FrameworkRelease("jax", "0.7", (_JAX_130, _JAX_129), (2, 99)),
    *_releases("jax", "0.8 0.9 0.10 0.11", _JAX_130, _JAX_129),
    *_releases("jax", "0.12", _JAX_130, replace(_JAX_129, cudnn="9.10.2.21")),
)

FRAMEWORK_NAMES = tuple(dict.fromkeys(release.name for release in FRAMEWORKS))


def releases_of(name: str) -> list[FrameworkRelease]:
    """The newest first."""
    return [release for release in reversed(FRAMEWORKS) if release.name == name]
