"""One method for each hook of segestimators.

Every program that lists methods imports this module. So it names them as strings, and each is
imported only when it is used.
"""

from segestimators import hookimpl


@hookimpl
def segestimators_estimators() -> dict[str, str]:
    return {"SuperpixelVoter": f"{__name__}.superpixels:SuperpixelVoter"}


@hookimpl
def segestimators_features() -> dict[str, str]:
    return {"frangi": f"{__name__}.frangi:frangi"}


@hookimpl
def segestimators_registration_backends() -> dict[str, str]:
    return {"demons": f"{__name__}.demons:register_demons"}


@hookimpl
def segestimators_fusion_rules() -> dict[str, str]:
    return {"shape": f"{__name__}.shapes:average_shapes"}
