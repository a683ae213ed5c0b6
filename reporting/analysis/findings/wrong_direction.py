"""The metric that a run is judged by, or a main score, goes steadily against the direction that its name implies."""

from ...model.names import is_reward
from ...model.run_data import RunData
from ..directions import disagreement
from ..learning import judged_metric
from ..progress import main_scores
from .evidence import Evidence
from .finding import Finding, NotApplicable

LOOKS_FOR = "a curve that goes against its name"

_TRADED_OFF = ("prec", "recall", "sensitivity", "specificity")  # one may fall while its counterpart rises


def check(run: RunData) -> list[Finding]:
    """Only a note: the curve alone does not tell a misleading name from a model that gets worse."""
    # The parts of a reward may fall while the whole improves.
    scores = [name for name in main_scores(run) if not is_reward(name)]
    scores = [name for name in scores if not any(word in name.lower() for word in _TRADED_OFF)]
    for name in filter(run.traces.__contains__, [judged_metric(run) or "", *scores]):
        if found := disagreement(run, name):
            source = "log" if found.is_declared else "name"
            advice = (
                f"If the {source} misleads, pass --metric {name} --direction {found.by_curve}: until then its best "
                f"value is taken by the {source}. If not, the model is getting worse, so check the sign of the loss."
            )
            return [
                Finding("wrong_direction", "info", f"{found.describe()}.", advice, evidence=Evidence("metric", name))
            ]
    raise NotApplicable  # too small a matter to be listed among the checks that passed
