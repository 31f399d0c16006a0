"""The nested backup of one process under one measure, spread over the threads."""

import numpy as np

from riskmdp.measures.base import Measure
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Graph, Process
from riskmdp.planning import induction, sweeps
from riskmdp.planning.accuracy import RICHES, RUIN
from riskmdp.runtime import progress, threads

_WORK_PER_CALL = 5_000_000


class Backups:
    def __init__(self, process: Process, measure: Measure) -> None:
        self.process = process
        self.measure = Mean() if measure.neutral else measure
        self.rule = sweeps.Rule(process.discount, measure.parameters, measure.neutral, measure.averse)
        self.formula = self.measure.pointer
        self.nodes = np.arange(process.size, dtype=np.uint32)
        self.work = process.outcomes_per_step * (1 if measure.neutral else 3)

    def scratch(self) -> np.ndarray:
        return np.empty((3, self.process.longest_row))

    def at_start(self, values: np.ndarray) -> float:
        """The value of the start, whose own chances count as risk."""
        finite = np.minimum(np.maximum(values[self.process.start], RUIN), RICHES)
        return float(finite[0]) if len(finite) == 1 else self.measure.apply(finite, self.process.start_probability)[0]

    def scores(self, values: np.ndarray, step: int = 0) -> np.ndarray:
        """The Q-value of each row of a step's layer."""
        graph = self.process.at(step)
        begin = int(graph.first_row[0])
        scores = np.empty(graph.first_row[-1] - begin)
        threads.split(
            lambda part: sweeps.score_rows(
                graph, begin + part.start, self.rule, self.formula, values, scores[part], self.scratch()
            ),
            len(scores),
            self.work,
        )
        return scores

    def distorted(self, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some rows' Q-values, and the distorted probabilities of all their outcomes in turn."""
        graph = self.process.graph
        scores, weights = (
            np.empty(len(rows)),
            np.empty((graph.first_outcome[rows + 1] - graph.first_outcome[rows]).sum()),
        )
        sweeps.distort(graph, rows, self.rule, self.formula, values, scores, weights, self.scratch())
        return scores, weights

    def steps_back(self, last: np.ndarray, choice: np.ndarray, fades: np.ndarray) -> np.ndarray:
        """Backward induction, filling a row of `choice` for each step. `fades` scale the measure's parameters."""
        values, steps = np.stack([last, last]), np.arange(len(choice))[::-1].copy()
        # Threads must meet after each step. One thread can take many, which spares a small model the calls.
        batch = 1 if threads.threads_for(self.work) > 1 else _WORK_PER_CALL // (self.work + 1) + 1
        for begin in range(0, len(steps), batch):
            self._induce(self.process.graph, steps[begin : begin + batch], fades, values, choice)
            progress.report("Solving", (begin + batch) / len(steps))
        return values[0]

    def step_back(self, step: int, later: np.ndarray, choice: np.ndarray) -> np.ndarray:
        values = np.stack([later, later])
        self._induce(self.process.at(step), np.zeros(1, np.int64), np.ones(1), values, choice[None])
        return values[0]

    def _induce(
        self, graph: Graph, steps: np.ndarray, fades: np.ndarray, values: np.ndarray, choice: np.ndarray
    ) -> None:
        fixed = self.rule, self.formula, self.process.reward_size, fades[steps, None] * self.rule.parameters, steps
        threads.split(
            lambda part: induction.steps_back(graph, self.nodes[part], *fixed, values, choice, self.scratch()),
            self.process.size,
            self.work,
        )
