"""What a toolkit and cuDNN do alike in a prefix: install by conda, and remove by whichever method they came."""

from __future__ import annotations

from collections.abc import Sequence

from .._prefix import tree
from .._session.session import Session


def is_conda(session: Session, home: str) -> bool:
    return session.machine.is_dir(f"{home}/conda-meta")


def install_by_conda(
    session: Session, owner: str, home: str, version: str | None, cuda_major: int | None, components: Sequence[str]
) -> None:
    from .._prefix.conda.install import ensure_conda

    ensure_conda(
        session.context,
        owner=owner,
        environment=home,
        version=version,
        cuda_major=cuda_major,
        components=components,
        channel=session.params["conda_channel"],
        executable=session.params["conda_executable"],
    )


def remove_files(session: Session, owner: str, home: str) -> None:
    if is_conda(session, home):
        from .._prefix.conda.removal import remove_conda

        remove_conda(session.context, owner=owner, environment=home, executable=session.params["conda_executable"])
    else:
        tree.remove(session.context, session.machine.path(home), owner)
