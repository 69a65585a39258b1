"""Sends nvidia_container_toolkit the files of a bundle that is on the controller."""

from __future__ import annotations

from ..plugin_utils._bundle_push import BundleAction


class ActionModule(BundleAction):
    pass
