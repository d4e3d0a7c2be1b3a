"""All that needs torch. Import it only when a net trains or runs."""

from .nets import Nets

__all__ = ["Nets"]
