"""How an outcome scatters about its linear predictor η. One file holds each family."""

from .beta import Beta, BetaBinomial
from .binomial import Binomial
from .family import Family
from .gamma import Gamma
from .gaussian import Gaussian
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .student import StudentT
from .tweedie import Tweedie

__all__ = ["FAMILIES", "Family", "Gaussian"]

# Those that ``family=`` names. ``Ordinal`` and ``ExcessZeros`` are built from other options.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        Binomial(),
        Poisson(),
        NegativeBinomial(),
        Gamma(),
        Beta(),
        BetaBinomial(),
        Tweedie(),
        StudentT(),
    )
}
