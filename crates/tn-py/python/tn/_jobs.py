"""The names that released pickles look for in this module."""

from ._circuit import Circuit as Circuit
from ._model import Inference as Inference
from ._model import Model as Model
from ._request import StepReport as StepReport
