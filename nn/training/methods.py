"""The training methods: rows of the same kind as numopt's, over its steps and loops."""

from nn.training.subsampled import Subsampled
from numopt import Method, loops, steps

_CG = {"forcing": 0.1, "max_products": 250}

METHODS = {
    method.name: method
    for method in (
        Method(
            "newton-cg",
            Subsampled.gauss_newton_model,
            steps.damped_step,
            loops.damped_line_search,
            defaults={**_CG, "damping_rule": "classic"},
        ),
        Method(
            "gauss-newton",
            Subsampled.gauss_newton_model,
            steps.truncated_cg,
            loops.line_search,
            # Without damping, only an early stop keeps CG from fitting the sample's noise.
            defaults={**_CG, "max_products": 20},
        ),
        Method(
            "lm",
            Subsampled.gauss_newton_model,
            steps.levenberg_marquardt_step,
            loops.levenberg_marquardt,
            defaults={**_CG, "damping_rule": "nielsen"},
        ),
        Method(
            "trust-ncg",
            Subsampled.gauss_newton_model,
            steps.steihaug_toint,
            loops.trust_region,
            defaults=_CG,
        ),
    )
}
