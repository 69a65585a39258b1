"""The AnsibleModule of every module whose options may hold a secret."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule

from ._secrets import MASK, may_be_logged, redact


def _redacted(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) and "://" in value else value


class DiscreetModule(AnsibleModule):
    """no_log would not do: it blanks every occurrence of the value, so a password of 580 would garble the plan."""

    def __init__(self, argument_spec: dict[str, Any], private: Collection[str] = (), **more: Any) -> None:
        """The options in `private` are never shown, whatever they look like."""
        self._private = private
        super().__init__(argument_spec, **more)

    def _hidden(self) -> list[str]:
        return [
            name for name, value in self.params.items() if value and (name in self._private or not may_be_logged(value))
        ]

    def log(self, msg: str, log_args: Any = None) -> None:
        super().log("Invoked. The arguments may hold credentials, and are not logged" if self._hidden() else msg)

    def warn(self, warning: str, **more: Any) -> None:
        super().warn(redact(warning, self.params), **more)

    def _discreet(self, result: dict[str, Any]) -> dict[str, Any]:
        """Ansible returns the parameters as `invocation`."""
        self.params.update(dict.fromkeys(self._hidden(), MASK))
        return dict(_redacted(result))

    def exit_json(self, **result: Any) -> NoReturn:  # type: ignore[misc]
        super().exit_json(**self._discreet(result))

    def fail_json(self, msg: str, **result: Any) -> NoReturn:  # type: ignore[misc]
        super().fail_json(redact(msg, self.params), **self._discreet(result))

    def fail_if_traceback_tells_secrets(self) -> None:
        """Call it while an unexpected exception is handled, which Ansible would print as it is."""
        import traceback

        text = traceback.format_exc()
        if redact(text, self.params) != text:
            # With a text of ours, Ansible leaves out the traceback that it has itself.
            self.fail_json(text, exception=redact(text, self.params))
