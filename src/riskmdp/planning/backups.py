"""The nested backup of one process under one measure, spread over the threads."""

import numpy as np

from riskmdp.measures.base import Measure
from riskmdp.measures.mean import Mean
from riskmdp.model.process import Process
from riskmdp.planning import sweeps
from riskmdp.runtime import threads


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
        return self.measure.apply(values[self.process.start], self.process.start_probability)[0]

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

    def step_back(self, step: int, later: np.ndarray, choice: np.ndarray) -> np.ndarray:
        graph, size, now = self.process.at(step), self.process.reward_size, np.zeros_like(later)
        threads.split(
            lambda part: sweeps.step_back(
                graph, self.nodes[part], self.rule, self.formula, size, later, now, choice, self.scratch()
            ),
            self.process.size,
            self.work,
        )
        return now
