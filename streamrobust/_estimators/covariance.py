"""The scikit-learn estimator."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from streamrobust._errors import BadValueError
from streamrobust._estimators.cluster import Cluster
from streamrobust._estimators.detector import Detector
from streamrobust._fit.options import Options
from streamrobust._fitted.base import Update
from streamrobust._fitted.covariance import FittedCovariance
from streamrobust._fitted.fit_covariance import fit_covariance, update_covariance
from streamrobust._fitted.weights import Weights
from streamrobust._io.opening import open_table
from streamrobust._io.sources import Source


class RobustCovariance(OneToOneFeatureMixin, OutlierMixin, TransformerMixin, Detector):
    """A mean, a covariance and outlier flags that survive bad rows.

    The fit *drops* rows that lie too far out, and groups of rows that stand apart from the rest. The
    estimates are those of the *kept* rows. It finds the groups by Li and Ye's quantum-entropy filter, even
    where each of their rows lies at an ordinary distance. A *deviation* is a standard deviation, and a *pass*
    is one read of all the data.

    Parameters
    ----------
    max_contamination : float, default=0.25
        The largest share of the rows that may be dropped, not counting missing ones; above 0 and below 0.5.
        It is a bound, and need not be a guess. It also bounds the share of a column's cells that `flag_cells`
        sets aside.
    model : {"auto", "gaussian", "heavy-tailed"}, default="auto"
        What the good rows are like. "heavy-tailed" keeps as long a tail as the central rows account for.
        "gaussian" also cuts into such a tail, and corrects the estimates for the cuts. "auto" is "gaussian"
        if the rows outside all groups pass as Gaussian. Groups are searched for under each.
    min_separation : "auto" or float, default="auto"
        In deviations. A group nearer than this is listed in `clusters_` and kept, and no tail is cut nearer.
        "auto" drops the groups that stand clearly apart; but if the table is made of groups, only those far
        beyond the others.
    false_alarm_rate : float, default=None
        A share such as 0.001. `predict` then also flags that share of new ordinary rows: those whose
        `p_values` are at or below it. It moves only `offset_`, so `set_params` can change it after the fit. A
        warning says if the fitted rows are too few for the rate.
    assume_centered : bool, default=False
        Fix the mean at zero.
    shrinkage : "auto" or float, default=None
        An amount from 0 to 1 shrinks the covariance toward its mean variance, as in scikit-learn. "auto"
        chooses the amount, and spares common factors and the columns' units. None is "auto" where the rows
        are too few for the columns, and 0 elsewhere.
    sample_size : "auto" or int, default="auto"
        About how many rows are held in memory to learn which rows to drop; at least 100, and 20 for each
        column, are taken. "auto" follows from the width and `memory_limit`. With 0, each step of the search
        reads all the data, and only its starting point comes from a sample.
    max_passes : int, default=200
        How many times the data may be read; at least 2. Dask chunks of unknown size take one more, and so
        does a table in which most rows are incomplete.
    nan_policy : {"omit", "use", "raise"}, default="omit"
        What to do with a row that holds NaN or infinity. Under "omit" the row is *missing*: it is left out,
        with a warning. Under "use" it counts with the cells that it has, and only a row without any value is
        missing. "raise" refuses such data.
    flag_cells : bool, default=False
        Set single bad cells aside as if they were empty, and keep the rest of their rows.
    power_transform : bool, default=False
        Look for outliers in each skewed column, such as a price, by its logarithm or a root. The estimates,
        reasons and fills stay in the columns' own units; `mahalanobis`, `dist_` and `transform` are on the
        new scale. The first fit chooses the powers. Not with `assume_centered`.
    batch_size : int, default=None
        Also test each *batch*, a run of so many rows, as a whole. A batch that differs from the others is
        *odd*, and is left out of the estimates.
    half_life : float, default=None
        A row counts half as much once so many rows have followed it, so the estimates follow a drift.
    memory_limit : str or int, default="512MB"
        The working memory of all threads together, or of each worker of a cluster: a size, or a number of
        bytes.
    checkpoint : path, default=None
        A local folder that keeps the result of each pass. The same call then resumes a stopped fit.
    progress : "auto" or bool, default="auto"
        Whether to show progress on standard error. "auto" shows a bar on a terminal or in a notebook.
        Elsewhere, True writes a line now and then.
    random_state : int, Generator or RandomState, default=None
        The seed by which rows are sampled. None is the same as 0, so two runs give the same result.

    Attributes
    ----------
    location_ : ndarray of shape (n_features,)
        The mean of the kept rows.
    covariance_ : ndarray of shape (n_features, n_features)
        Their covariance, with the divisor n − 1, or n under `assume_centered`. If `model_` is "gaussian" and
        no column is transformed, the estimates are corrected for the good rows that were cut off.
    precision_ : ndarray of shape (n_features, n_features)
        The inverse of `covariance_`, or its pseudo-inverse if columns are constant or dependent.
    rank_ : int
        The rank of `covariance_`.
    correlation_ : ndarray of shape (n_features, n_features)
        The correlations in `covariance_`. A constant column is correlated with no other.
    powers_ : ndarray of shape (n_features,)
        Each column's power under `power_transform`: 0 for the logarithm, 0.25, 0.5, 0.75, or 1 for a column
        that is left as it is.
    clusters_ : list of Cluster
        The groups of rows that stand apart, dropped or not. Those that add most to a variance, by
        share · (1 − share) · separation², come first.
    batches_ : pandas.DataFrame
        Only under `batch_size`: a line for each batch of the last `fit` or `partial_fit`, as from `compare`.
    shrinkage_ : float
        The amount of shrinkage that was used.
    model_ : {"gaussian", "heavy-tailed"}
        The model that was used.
    converged_ : bool
        False if the fit gave a `ConvergenceWarning`, which tells why the result is in doubt.
    n_samples_ : int
        All rows so far.
    n_outliers_ : int
        The rows that were dropped, singly or with an odd batch. `false_alarm_rate` does not change it.
    n_missing_ : int
        The missing rows. They do not count as outliers.
    n_bad_cells_ : int
        Only under `flag_cells`: the cells that were set aside.
    n_passes_ : int
        How many times the last fit or update read all the data. A first look at a few chunks is not counted.
    offset_ : float
        `predict` flags a row whose `score_samples` is below this. It is −1, or lower if `max_contamination`
        was reached, or the score that gives `false_alarm_rate`. A value that you assign holds until the next
        fit, and is saved.
    history_ : list of dict
        An entry for each round of the search. It is for people to read, and its keys may change.
    support_ : ndarray of bool of shape (n_samples,)
        Only after `fit` of data in memory: True for the rows behind the estimates. It is ``predict(X) == 1``,
        unless `false_alarm_rate` is set or a batch is odd.
    dist_ : ndarray of shape (n_samples,)
        Only after `fit` of data in memory: ``mahalanobis(X)``.
    n_features_in_ : int
        The number of fitted columns.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    It is a scikit-learn outlier detector and transformer, so it also has `fit_predict`, `fit_transform`,
    `set_output`, `get_feature_names_out`, `get_params` and `set_params`.

    Examples
    --------
    A tenth of these rows are bad, though they lie at an ordinary distance:

    >>> from streamrobust import RobustCovariance, datasets
    >>> data = datasets.make_corrupted(20_000, 32, corruption="shell", random_state=0)
    >>> model = RobustCovariance().fit(data.X)
    >>> round(model.n_outliers_ / model.n_samples_, 2)
    0.1
    >>> model.clusters_[0].dropped
    True
    """

    def __init__(
        self,
        *,
        max_contamination: float = 0.25,
        model: str = "auto",
        min_separation: float | str = "auto",
        false_alarm_rate: float | None = None,
        assume_centered: bool = False,
        shrinkage: float | str | None = None,
        sample_size: int | str = "auto",
        max_passes: int = 200,
        nan_policy: str = "omit",
        flag_cells: bool = False,
        power_transform: bool = False,
        batch_size: int | None = None,
        half_life: float | None = None,
        memory_limit: int | str = "512MB",
        checkpoint: str | os.PathLike | None = None,
        progress: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.max_contamination = max_contamination
        self.model = model
        self.min_separation = min_separation
        self.false_alarm_rate = false_alarm_rate
        self.assume_centered = assume_centered
        self.shrinkage = shrinkage
        self.sample_size = sample_size
        self.max_passes = max_passes
        self.nan_policy = nan_policy
        self.flag_cells = flag_cells
        self.power_transform = power_transform
        self.batch_size = batch_size
        self.half_life = half_life
        self.memory_limit = memory_limit
        self.checkpoint = checkpoint
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the bad rows, and estimate the mean and covariance of the others.

        Parameters
        ----------
        X : table
            A row for each observation, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.
        sample_weight : vector or str, default=None
            The rows' weights, or the name of their column in `X`, which is then not fitted. A row of weight 3
            counts as three such rows.

        Returns
        -------
        RobustCovariance
            This estimator.
        """
        options = self._options()
        weights = Weights.of(sample_weight, X)
        with self._lock():
            source = open_table(X, kept=weights.aside)
            self._take_fit(fit_covariance(source, options, weights))
            if source.in_memory:
                self._take_rows(source)
            self._warn()
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Let further rows count, without reading the earlier ones. The first call is a `fit`.

        The earlier rows set the standard by which new ones are dropped. The new rows are also searched
        for groups of their own. Threads that share the estimator take turns. Not with `checkpoint`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        y : None
            Ignored, as in scikit-learn.
        sample_weight : vector or str, default=None
            As for `fit`. A column of weights must be named in each call.

        Returns
        -------
        RobustCovariance
            This estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> monday, tuesday = np.random.default_rng(0).normal(size=(2, 1000, 3))
        >>> RobustCovariance().fit(monday).partial_fit(tuesday).n_samples_
        2000
        """
        options = self._options()
        if options.checkpoint is not None:
            raise BadValueError(
                "partial_fit keeps no checkpoint. Set checkpoint=None, and save after each part."
            )
        weights = Weights.of(sample_weight, X)
        with self._lock():
            if hasattr(self, "_last_fit"):
                fitted = self._fitted
                update = update_covariance(
                    fitted, fitted.columns.open(X, keep=weights.aside), options, weights
                )
            else:
                update = Update(fit_covariance(open_table(X, kept=weights.aside), options, weights), True)
            self._take_part(update)
            if update.has_counted:
                self._warn()
        return self

    def compare(self, X: Any, *, keep: Sequence[str] = ()) -> Any:
        """Test each batch of new rows against the fitted batches. The model must have a `batch_size`.

        Parameters
        ----------
        X : table
            Rows with the fitted columns, in any form that `open_data` accepts.
        keep : list of str, default=()
            Columns such as the times. Each adds ``first_NAME`` and ``last_NAME`` to the result: its cells in
            a batch's first and last row.

        Returns
        -------
        pandas.DataFrame
            A line for each batch. Its rows run from `start` up to `stop`. Its `score` is how far it lies from
            the fitted batches, in their robust deviations. Then come whether it is `odd`, and the `columns`
            at fault.

        Examples
        --------
        >>> import numpy as np
        >>> from streamrobust import RobustCovariance
        >>> rows = np.random.default_rng(0).normal(size=(5400, 3))
        >>> model = RobustCovariance(batch_size=200).fit(rows[:5000])
        >>> rows[5200:, 2] += 1
        >>> model.compare(rows[5000:])[["start", "stop", "odd"]]
           start  stop    odd
        0      0   200  False
        1    200   400   True
        """
        return self._fitted.compare(X, keep)

    @property
    def batches_(self) -> Any:
        return self._fitted.batches_frame()

    @property
    def clusters_(self) -> list[Cluster]:
        fitted = self._fitted
        columns = fitted.columns
        return [
            Cluster(
                n_rows=cluster.n_rows,
                share=cluster.share,
                separation=cluster.separation,
                columns=columns.labels[list(cluster.columns)].tolist(),
                dropped=cluster.dropped,
                _number=number,
                _model=fitted.model,
                _columns=columns,
            )
            for number, cluster in enumerate(fitted.clusters())
        ]

    def get_precision(self) -> np.ndarray:
        """Give the inverse of the covariance.

        Returns
        -------
        ndarray of shape (n_features, n_features)
            `precision_`.
        """
        check_is_fitted(self)
        return self.precision_

    def error_norm(
        self, comp_cov: np.ndarray, norm: str = "frobenius", scaling: bool = True, squared: bool = True
    ) -> float:
        """Measure how far another covariance is from `covariance_`, as scikit-learn does.

        Parameters
        ----------
        comp_cov : ndarray of shape (n_features, n_features)
            The other covariance.
        norm : {"frobenius", "spectral"}, default="frobenius"
            The norm of the difference.
        scaling : bool, default=True
            Divide the squared norm by the number of columns.
        squared : bool, default=True
            False gives the square root of the result.

        Returns
        -------
        float
            The size of the difference.
        """
        check_is_fitted(self)
        return float(EmpiricalCovariance.error_norm(self, comp_cov, norm, scaling, squared))

    def _options(self) -> Options:
        return Options(**self.get_params(deep=False))

    def _take(self, fitted: FittedCovariance) -> None:
        super()._take(fitted)
        model = fitted.model
        self.model_ = fitted.law
        self.location_ = model.location.copy()
        self.covariance_ = model.covariance.copy()
        self.precision_ = model.precision()
        self.correlation_ = model.correlation()
        self.rank_ = model.own_whitener.rank
        self.powers_ = model.transform.exponents(fitted.n_features)
        self.shrinkage_ = fitted.shrinkage
        if fitted.n_bad_cells is not None:
            self.n_bad_cells_ = fitted.n_bad_cells

    def _take_rows(self, source: Source) -> None:
        """Set the attributes that have an entry for each fitted row."""
        fitted = self._last_fit
        flags = fitted.columns.map(source, fitted.model.support)
        self.support_ = flags["kept"].copy()
        self.dist_ = flags["distance"].copy()
        if fitted.batches is not None:
            self.support_.reshape(-1)[fitted.batches.rows_left_out()] = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy != "raise"
        return tags
