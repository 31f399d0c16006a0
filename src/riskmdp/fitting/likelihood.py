"""The log likelihood by itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riskmdp.errors import InputError
from riskmdp.fitting.catalogue import model_for
from riskmdp.fitting.records import Records
from riskmdp.model.labels import listing


class Likelihood:
    """The plain log likelihood, for other optimisers and samplers: `likelihood(tail=0.3, ...)`, or of an array.

    It is the sum over all participants in `trials`. An array holds the parameters in `names`, whose default ranges
    are in `bounds`. The arguments are those of `fit`. Where the two-step model is undefined, it is minus infinity.
    """

    def __init__(
        self,
        trials: Any,
        task: Any,
        model: str | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        missed: Any = None,
        sheet: str | None = None,
        stickiness: bool = False,
        hold: Mapping[str, float] | None = None,
    ) -> None:
        self._model = model_for(task, model, stickiness, None, hold)
        self._subjects = self._model.subjects(Records(trials, self._model.layout, columns, missed, sheet, True))
        spans = {parameter.name: parameter.bounds for parameter in self._model.space.parameters}
        self.names = self._model.fitted
        self.bounds = [spans[name] for name in self.names]

    def __call__(self, values: Any = None, /, **named: float) -> float:
        if values is not None and not hasattr(values, "keys"):
            if np.shape(values) != (len(self.names),):
                raise InputError(f"Give {len(self.names)} numbers, for {listing(self.names)}.")
            values = dict(zip(self.names, values, strict=True))
        point = self._model.space.point(
            self._model.checked(values, "the call") | self._model.checked(named, "the call")
        )
        return sum(self._model.log_likelihood(subject.data, point) for subject in self._subjects)
