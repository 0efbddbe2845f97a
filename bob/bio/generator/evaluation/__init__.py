"""From a model to its error rates: test protocols, the model's outputs, and scores."""

from ._attacks import AttackScores
from ._collect import collect
from ._outputs import Outputs
from ._scores import Scores
from ._trials import Trials

__all__ = ["AttackScores", "Outputs", "Scores", "Trials", "collect"]
