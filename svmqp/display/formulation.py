"""An optimisation problem, written out as in a textbook."""

from collections.abc import Sequence

from svmqp.display.latex import array, displayed, latex, prose
from svmqp.display.tables import Table


class Formulated:
    """Base of objects that show a headline above lines such as ("minimise", "½‖w‖²").

    A line that starts with "in" or "for" is words, not a formula.
    """

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def _formulation(self) -> Sequence[tuple[str, str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return Table(self.headline, self._formulation()).text()

    def _repr_latex_(self) -> str:
        lines = [
            f"{prose(word)} & {prose(rest) if word in ('in', 'for') else latex(rest)}"
            for word, rest in self._formulation()
        ]
        return displayed(array("l", [prose(self.headline), array("ll", lines)]))
