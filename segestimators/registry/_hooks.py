"""The four hooks. Each returns ``{name: object or "module:object"}``."""

from typing import Any

import pluggy

hookimpl = pluggy.HookimplMarker("segestimators")
hookspec = pluggy.HookspecMarker("segestimators")


@hookspec
def segestimators_estimators() -> Any:
    """Name subclasses of ``BaseSegmenter`` or ``BaseImageTransformer``, or tabular ones."""


@hookspec
def segestimators_features() -> Any:
    """Name functions that follow ``segestimators.features.Feature``."""


@hookspec
def segestimators_registration_backends() -> Any:
    """Name objects that follow ``segestimators.atlas.RegistrationBackend``."""


@hookspec
def segestimators_fusion_rules() -> Any:
    """Name objects that follow ``segestimators.atlas.FusionRule``."""
