"""MONAI's SegResNet and DynUNet as estimators. They are in ``segestimators_monai.estimators``."""

from segestimators import hookimpl


@hookimpl
def segestimators_estimators() -> dict[str, str]:
    return {name: f"{__name__}.estimators:{name}" for name in ("DynUNet", "SegResNet")}
