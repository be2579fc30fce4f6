"""An optimisation problem, written out as in a textbook."""

from collections.abc import Sequence

from svmqp.display.latex import array, displayed, latex
from svmqp.display.tables import Table


class Formulated:
    """Base of objects that show a headline above lines such as ("minimise", "½‖w‖²")."""

    @property
    def headline(self) -> str:
        raise NotImplementedError

    def _formulation(self) -> Sequence[tuple[str, str]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return Table(self.headline, self._formulation()).text()

    def _repr_latex_(self) -> str:
        lines = [rf"\text{{{word}}} & {latex(formula)}" for word, formula in self._formulation()]
        return displayed(array("l", [rf"\text{{{self.headline}}}", array("ll", lines)]))
