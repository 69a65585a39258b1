"""Which of the requested settings each GPU gets. The host and the report both ask this."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import Refusal
from .._options.gpu_settings import MIG, OFF, Rule

_BRAND = {"nvidia", "tesla", "geforce"}


class Identity(NamedTuple):
    index: int  # type: ignore[assignment]
    uuid: str
    model: str
    has_mig: bool
    device_id: int  # with the vendor's, as nvidia-smi prints it
    subsystem_id: int | None = None


def _is_model(word: str, model: str) -> bool:
    """Whole words, so that A10 is not an A100. They may be written together, as in RTX4090."""
    asked, has = (re.findall(r"[a-z0-9]+", text.lower()) for text in (word, model))
    runs = {"".join(has[start:end]) for start in range(len(has)) for end in range(start + 1, len(has) + 1)}
    return (set(asked) - _BRAND or set(asked)) <= {*runs, "nvidia"}


def _is_one_gpu(word: str) -> bool:
    """A longer number is a model, such as 4090."""
    return bool(re.fullmatch(r"[0-9]{1,2}|gpu-.*|[0-9a-f]{8}-[0-9a-f-]+", word))


def _names(word: str, gpu: Identity) -> bool:
    if not _is_one_gpu(word):
        return _is_model(word, gpu.model)
    return int(word) == gpu.index if word.isdigit() else gpu.uuid.lower() in (word, f"gpu-{word}")


def _applies(rule: Rule, gpu: Identity) -> bool:
    ids = (
        device == gpu.device_id and (None in (subsystem, gpu.subsystem_id) or subsystem == gpu.subsystem_id)
        for device, subsystem in rule.devices
    )
    is_named = not rule.gpus or any(_names(word, gpu) for word in rule.gpus)
    return is_named and (rule.indexes is None or gpu.index in rule.indexes) and (not rule.devices or any(ids))


def _refuse_letters_for_digits(rule: Rule, gpus: Sequence[Identity]) -> None:
    """H1OO would pass for a model that only other hosts have."""
    for word in (word for word in rule.gpus if not any(_names(word, gpu) for gpu in gpus)):
        meant = re.sub(r"(?<=\w)[oil]", lambda letter: "0" if letter[0] == "o" else "1", word)
        if model := next((gpu.model for gpu in gpus if _is_model(meant, gpu.model)), None):
            raise Refusal(f"nvidia_gpu_settings_per_gpu names the model {word}.", f"Did you mean {model}?")


def requested_for(rules: Sequence[Rule], gpus: Sequence[Identity]) -> list[dict[str, Any]]:
    """For each GPU. A model may be missing, since hosts with different GPUs share variables."""
    found: list[dict[str, Any]] = [{} for __ in gpus]
    for rule in rules:
        for word in filter(_is_one_gpu, rule.gpus):
            if not any(_names(word, gpu) for gpu in gpus):
                known = ", ".join(f"{gpu.index} ({gpu.uuid})" for gpu in gpus)
                raise Refusal(f"nvidia_gpu_settings_per_gpu names GPU {word}, which is not here.", f"Use {known}.")
        _refuse_letters_for_digits(rule, gpus)
        for_all = not (rule.gpus or rule.devices or rule.indexes) and any(gpu.has_mig for gpu in gpus)
        for values, gpu in zip(found, gpus):
            if _applies(rule, gpu):
                values.update(rule.values)
                # Such as the card for the display, beside the GPUs for compute.
                if MIG in rule.values and not gpu.has_mig and (for_all or rule.values[MIG] == OFF):
                    del values[MIG]
    return found
