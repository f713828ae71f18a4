"""tn as a backend of autoray, through which quimb and cotengra call every array function.

autoray looks for a function in the module that has the backend's name, and then in the module that is
registered as the backend's alternative. tn's arrays are NumPy's, so its alternative is autoray's view of
NumPy. Contractions then run on tn, and `tn` needs no `abs`, `max` or `linalg` of its own.
"""

import sys
from typing import Any

numpy: Any = None
"""NumPy's functions with autoray's conventions, such as a thin SVD. autoray finds them here by name."""


def register_fallback() -> None:
    """Names the alternative, if autoray is in use.

    `tn` calls this whenever it lacks an attribute. That is just before autoray needs the alternative,
    whichever of the two was imported first, and so tn never has to import autoray.
    """
    global numpy
    autoray = sys.modules.get("autoray.autoray")
    if numpy is None and autoray is not None and hasattr(autoray, "register_module_alias"):
        numpy = autoray.get_namespace("numpy")
        autoray.register_module_alias("tn[alt]", f"{__name__}.numpy")
