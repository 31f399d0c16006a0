"""Gymnasium, both ways. Importing this registers the built-in worlds, as `riskmdp/Cliff-v0` and so on."""

from riskmdp.runtime import extras

extras.require("gymnasium", "gymnasium")

from riskmdp.envs.environment import ModelEnv, register_worlds
from riskmdp.envs.playing import rollout
from riskmdp.envs.spaces import label, space_labels

__all__ = ["ModelEnv", "label", "rollout", "space_labels"]

register_worlds()
