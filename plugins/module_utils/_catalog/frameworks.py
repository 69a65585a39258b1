"""Framework releases and their CUDA builds for Linux, oldest first.

Sources, read 2026-12: PyTorch's release matrix and build scripts, TensorFlow's tested build
configurations and wheel requirements, and JAX's build settings at each tag. The capabilities of
TensorFlow before 2.17 are not confirmed release by release, and PyTorch's 12.9 builds after 2.8 are
taken to be like their neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from .._version import numbers

PYTORCH_INDEX = "https://download.pytorch.org/whl/cu"


@dataclass(frozen=True)
class Build:
    cuda: str
    cudnn: str
    capabilities: str  # of its binaries on x86_64
    ptx: str | None = None  # later GPUs compile this capability's PTX at run time
    arm_capabilities: str | None = None  # None: not confirmed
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
_ARM_13 = "8.0 9.0 10.0 11.0 12.0"

_CU118 = Build("11.8", "9.1.0.70", _KEPLER_ON)
_CU121 = Build("12.1", "9.1.0.70", _MAXWELL_ON)
_CU124 = Build("12.4", "9.1.0.70", _MAXWELL_ON)
_CU126 = Build("12.6", "9.10.2.21", _MAXWELL_ON)
_CU128 = Build("12.8", "9.10.2.21", _VOLTA_ON)
_CU126_ARM = replace(_CU126, arm_capabilities="8.0 9.0")


def _releases(name: str, all_series: str, *builds: Build) -> list[FrameworkRelease]:
    return [FrameworkRelease(name, series, builds) for series in all_series.split()]


def _cu129(cudnn: str) -> Build:
    return Build("12.9", cudnn, _TURING_ON)


def _cu13(cudnn: str) -> list[Build]:
    return [Build(cuda, cudnn, _TURING_ON, arm_capabilities=_ARM_13) for cuda in ("13.0", "13.2")]


_TF_OLD = "3.5 5.0 6.0 7.0 7.5"
_TF_NEW = "6.0 7.0 8.0 8.9 9.0"
_JAX_123 = Build("12.3", "9.1.1", "5.0 6.0 7.0 8.0 9.0", "9.0", floating_cudnn=True)
_JAX_128 = Build("12.8", "9.8.0", "5.0 6.0 7.0 8.0 9.0 10.0 12.0", "12.0", floating_cudnn=True)
_JAX_129 = replace(_JAX_128, cuda="12.9")
_JAX_130 = Build("13.0", "9.12.0", "7.5 8.0 9.0 10.0 12.0", "12.0", floating_cudnn=True)

FRAMEWORKS = (
    *_releases(
        "torch", "2.0", Build("11.7", "8.5.0.96", "3.7 5.0 6.0 7.0 7.5 8.0 8.6"), replace(_CU118, cudnn="8.7.0.84")
    ),
    *_releases("torch", "2.1 2.2 2.3", replace(_CU121, cudnn="8.9.2.26"), replace(_CU118, cudnn="8.7.0.84")),
    *_releases("torch", "2.4", _CU121, _CU124, _CU118),
    *_releases("torch", "2.5", _CU124, _CU121, _CU118),
    *_releases("torch", "2.6", _CU124, replace(_CU126, cudnn="9.5.1.17"), _CU118),
    *_releases("torch", "2.7", replace(_CU126, cudnn="9.5.1.17"), Build("12.8", "9.7.1.26", _TURING_ON), _CU118),
    *_releases("torch", "2.8", _CU128, replace(_CU128, cuda="12.9"), _CU126),
    *_releases("torch", "2.9", _CU128, Build("13.0", "9.13.0.50", _TURING_ON), _cu129("9.10.2.21"), _CU126),
    *_releases("torch", "2.10", _CU128, Build("13.0", "9.15.1.9", _TURING_ON), _cu129("9.10.2.21"), _CU126),
    *_releases(
        "torch",
        "2.11",
        Build("13.0", "9.17.1.4", _TURING_ON),
        _cu129("9.17.1.4"),
        Build("12.8", "9.17.1.4", _TURING_ON),
        _CU126,
    ),
    *_releases("torch", "2.12 2.13", *_cu13("9.20.0.48"), _CU126_ARM, _cu129("9.20.0.48")),
    *_releases("torch", "2.14", *_cu13("9.24.0.43"), _CU126_ARM),
    *_releases("torch", "2.15", Build("13.2", "9.26.0.51", _TURING_ON), Build("13.4", "9.26.0.51", _TURING_ON)),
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
    *_releases("tensorflow", "2.18 2.19 2.20 2.21", Build("12.5", "9.3", _TF_NEW, "9.0")),
    *_releases("tensorflow", "2.22", Build("12.5", "9.10.2.21", _TF_NEW, "9.0", floating_cudnn=True)),
    FrameworkRelease("jax", "0.4", (_JAX_123,), (35, 38)),
    *_releases("jax", "0.5", _JAX_123),
    *_releases("jax", "0.6", _JAX_128),
    FrameworkRelease("jax", "0.7", (_JAX_128,), (0, 0)),
    FrameworkRelease("jax", "0.7", (_JAX_129,), (1, 1)),
    FrameworkRelease("jax", "0.7", (_JAX_130, _JAX_129), (2, 99)),
    *_releases("jax", "0.8 0.9 0.10 0.11", _JAX_130, _JAX_129),
)

FRAMEWORK_NAMES = tuple(dict.fromkeys(release.name for release in FRAMEWORKS))


def releases_of(name: str) -> list[FrameworkRelease]:
    """The newest first."""
    return [release for release in reversed(FRAMEWORKS) if release.name == name]
