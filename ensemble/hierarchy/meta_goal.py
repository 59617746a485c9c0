"""The meta-goal: collaborations or components in, the score and the signal levels out."""

from ensemble.core.arrays import Floats
from ensemble.core.spec import Spec
from ensemble.trading.signals import Levels, optimised_levels


class MetaGoal(Spec):
    """Averages the collaborations, or some components, into the score, and turns that into a signal."""

    collaborations: tuple[str, ...] | None = None
    """The collaborations to average, by name or pattern. Left out: all, or none if `components` are named."""
    components: tuple[str, ...] = ()
    """Components to trade as they are, by name or pattern. With nothing else named, nothing is trained."""
    levels: Levels = Levels()
    """The scores at which to enter and exit."""
    optimise_levels: bool = False
    """Rescale the levels in each window, to what did best on the earlier out-of-sample scores."""

    def levels_after(self, scores: Floats, returns: Floats, costs: Floats) -> Levels:
        """The levels for the window that follows these out-of-sample scores."""
        return optimised_levels(self.levels, scores, returns, costs) if self.optimise_levels else self.levels
