"""How an outcome scatters about its linear predictor η. One file holds each family."""

from .binomial import Binomial
from .gamma import Gamma
from .gaussian import Gaussian
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .protocol import Likelihood

_KINDS: tuple[Likelihood, ...] = (Gaussian(), Binomial(), Poisson(), NegativeBinomial(), Gamma())
FAMILIES = {kind.name: kind for kind in _KINDS}
