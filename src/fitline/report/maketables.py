"""The attributes by which the maketables package reads a model, to make tables for Word among others."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..inference.instruments import instrument_tests
from .tabulation import describing

if TYPE_CHECKING:
    import pandas

    from ..estimate import Estimate
    from ..table import Table

_COLUMNS = {"b": "estimate", "se": "std_error", "t": "t", "p": "p", "ci95l": "ci_low", "ci95u": "ci_high"}


class MaketablesPlugin:
    """A base of `Model`, so that `maketables.ETable([model, ...])` works."""

    _estimate: Estimate
    coefficients: Callable[..., Table]

    @property
    def __maketables_coef_table__(self) -> pandas.DataFrame:
        import pandas as pd

        table = self.coefficients()
        terms = pd.Index(table["term"], name="Coefficient")
        return pd.DataFrame({theirs: table[ours] for theirs, ours in _COLUMNS.items()}, index=terms)

    @property
    def __maketables_depvar__(self) -> str:
        return self._estimate.design.response

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(describing.absorbed(self._estimate)) or None

    @property
    def __maketables_vcov_info__(self) -> dict[str, str | None]:
        estimate = self._estimate
        return {"vcov_type": describing.kind_of_errors(estimate), "clustervar": describing.clusters(estimate) or None}

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        """maketables makes `se_type` from `__maketables_vcov_info__`."""
        optional = ["r2", "r2_within", "Instruments", "fstat_1st"]
        return ["N", "se_type", *(key for key in optional if self.__maketables_stat__(key) is not None)]

    def __maketables_stat__(self, key: str) -> Any:
        """None for a statistic that the model lacks. With several first stages, the F is the weakest's."""
        statistics, tests = self._estimate.statistics, instrument_tests(self._estimate)
        return {
            "N": int(statistics.n),
            "r2": statistics.r_squared,
            "adj_r2": statistics.adj_r_squared,
            "r2_within": statistics.within_r_squared,
            "Instruments": ", ".join(describing.instruments(self._estimate)) or None,
            "fstat_1st": tests and float(np.min(list(tests.first_stage_f.values()))),
            "fvalue": statistics.f_statistic,
            "f_pvalue": statistics.f_p,
            "df_model": statistics.f_df,
            "df_resid": statistics.df_resid,
            "ll": statistics.log_likelihood,
            "aic": statistics.aic,
            "bic": statistics.bic,
            "sigma": statistics.sigma,
        }.get(key)
