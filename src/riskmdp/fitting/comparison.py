"""Which model fits best, for each person and for the group."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy

from riskmdp.errors import InputError
from riskmdp.fitting.fits import Fit


@dataclass(frozen=True, eq=False)
class Comparison:
    """The answer of `compare`."""

    criterion: str
    participants: pd.DataFrame
    """A row per participant: the `best` model, its `margin` over the next, and each model's score and weight."""
    group: pd.DataFrame
    """A row per model, best first: its total score, wins, estimated `frequency` and protected `exceedance`."""

    def plot(self, ax: Any = None) -> Any:
        """Each participant's score under each model, above their best. Returns the Matplotlib axes."""
        from riskmdp import plots

        return plots.comparison(self, ax=ax)


def compare(fits: Iterable[Fit] | Mapping[str, Fit], criterion: str = "bic") -> Comparison:
    """Compare fits of the same trials by "bic" or "aic". Give `{name: fit}` to tell variants of one model apart.

    A participant counts only if every model could be fitted to them.
    """
    if criterion not in ("bic", "aic"):
        raise InputError(f"The criterion must be 'bic' or 'aic', not {criterion!r}.")
    tables = {name: each.participants for name, each in _named(fits).items()}
    first, names = next(iter(tables.values())), list(tables)
    keys = first[[name for name in ("participant", "condition") if name in first]]
    for name, table in tables.items():
        if not table.filter(["participant", "condition", "choices"]).equals(keys.join(first["choices"])):
            raise InputError(f"The fits {names[0]!r} and {name!r} are of different trials. Fit both to one table.")
    scores = pd.DataFrame({name: table[criterion] for name, table in tables.items()})
    whole = scores.dropna()
    if whole.empty:
        raise InputError("No participant has a fit under every model. See the fits' 'error' columns.")
    ranked = np.sort(whole.to_numpy(), axis=1)
    people = whole.assign(best=whole.idxmin(axis=1), margin=ranked[:, 1] - ranked[:, 0])[["best", "margin"]]
    weights = pd.DataFrame(scipy.special.softmax(-whole.to_numpy() / 2, axis=1), whole.index, names)
    participants = keys.join([people, scores.add_prefix(f"{criterion}_"), weights.add_prefix("weight_")])

    def group(members: pd.DataFrame) -> pd.DataFrame:
        frequency, exceedance = _random_effects(-members.to_numpy() / 2)
        total, wins = members.sum(), members.idxmin(axis=1).value_counts().reindex(names, fill_value=0)
        columns = {criterion: total, "difference": total - total.min(), f"mean_{criterion}": members.mean()}
        table = pd.DataFrame(columns | {"wins": wins, "frequency": frequency, "exceedance": exceedance})
        return table.sort_values(criterion).rename_axis("model")

    if "condition" not in keys:
        return Comparison(criterion, participants, group(whole).reset_index())
    groups = {condition: group(members) for condition, members in whole.groupby(keys["condition"], sort=False)}
    return Comparison(criterion, participants, pd.concat(groups, names=["condition"]).reset_index())


def _named(fits: Any) -> Mapping[str, Fit]:
    listed = fits.values() if isinstance(fits, Mapping) else fits
    given = list(listed) if isinstance(listed, Iterable) else []
    if len(given) < 2 or not all(isinstance(each, Fit) for each in given):
        raise InputError("Give a list of two or more results of fit, or {name: fit}.")
    named = fits if isinstance(fits, Mapping) else {each.model: each for each in given}
    if len(named) < len(given):
        raise InputError("Two of the fits are of the same model. Name them, as in {'plain': one, 'sticky': other}.")
    return named


def _random_effects(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each model's share of the population, and the protected probability that it is the commonest.

    This is the variational Dirichlet model of Stephan et al. (2009), with the correction of Rigoux et al. (2014) for
    the chance that all models are equally common.
    """
    size = evidence.shape[1]
    counts = np.ones(size)
    for _ in range(100_000):
        belonging = scipy.special.softmax(evidence + scipy.special.digamma(counts), axis=1)
        before, counts = counts, 1 + belonging.sum(axis=0)
        if np.abs(counts - before).max() < 1e-8:
            break
    # A Dirichlet's largest share is that of the largest of independent gamma variables.
    draws = scipy.special.gammaincinv(counts[:, None], (np.arange(2000) + 0.5) / 2000)
    beaten = np.where(
        np.eye(size, dtype=bool)[:, :, None], 1, scipy.special.gammainc(counts[None, :, None], draws[:, None])
    )
    largest = beaten.prod(axis=1).mean(axis=1)
    varied = (belonging * evidence + scipy.special.entr(belonging)).sum()
    varied += scipy.special.gammaln(counts).sum() - scipy.special.gammaln(counts.sum()) + scipy.special.gammaln(size)
    all_equal = scipy.special.expit((scipy.special.logsumexp(evidence, axis=1) - np.log(size)).sum() - varied)
    return counts / counts.sum(), (1 - all_equal) * largest / largest.sum() + all_equal / size
