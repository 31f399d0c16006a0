"""Draws the README's picture, docs/cliff.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import riskmdp as rm

cliff = rm.worlds.cliff()
figure, axes = plt.subplots(2, 2, figsize=(8, 4.6), layout="constrained", height_ratios=(1.5, 1), sharey="row")
for column, objective, title in ((0, rm.Mean(), "Best mean"), (1, rm.CVaR(0.1), "Best mean of the worst 10%")):
    policy = rm.solve(cliff, objective).policy
    rewards = pd.Series(cliff.geometry.reward, cliff.state_labels.index)
    rm.plots.values(cliff, rewards, policy, axes[0, column], colorbar=False).set_title(title)
    rm.distribution(cliff, policy).plot(0.1, axes[1, column]).set(xlim=(-1, 1.75), ylim=(0, 0.6))
figure.savefig(Path(__file__).parent.parent / "docs" / "cliff.png", dpi=110)
