"""Register each pair of images once."""

from typing import Any

import numpy as np

from ..._caching import describe_name, recall
from ...core import Image
from ._backend import RegistrationError
from ._images import single_channel
from ._register import Method
from ._transform import Transform


def register_once(method: Method, memory: Any, fixed: Image, moving: Image) -> Transform | str:
    """Return the transform, or the reason why there is none. Failures are cached too."""
    images = [(np.asarray(image), image.mask, image.grid) for image in (fixed, moving)]
    code = describe_name(method.backend) if memory and isinstance(method.backend, str) else None
    return recall(memory, (method, code, images), lambda: _attempt(method, fixed, moving))


def _attempt(method: Method, fixed: Image, moving: Image) -> Transform | str:
    try:
        return method.register(single_channel(fixed), single_channel(moving))
    except RegistrationError as error:
        return str(error)
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # not cached, nor skipped: the fault may not lie with this pair
        raise RegistrationError(
            f"Registering {moving.name} to {fixed.name} raised {type(error).__name__}: {error}"
        ) from error
