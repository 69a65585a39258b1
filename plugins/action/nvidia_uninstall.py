"""Lets nvidia_uninstall take the same shared options as the others, among them a bundle on the controller."""

from __future__ import annotations

from ..plugin_utils._bundle_push import BundleAction


class ActionModule(BundleAction):
    pass
