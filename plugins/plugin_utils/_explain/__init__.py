"""Is a pod pinned, why not, and who else may run on its CPUs? For `explain` and `pinning_info`."""

from .answers import Answers, answer
from .nodes import NODE_NOT_READ, NodeView, view_of
from .outlook import outlook_of
from .question import Question, ask

__all__ = ["NODE_NOT_READ", "Answers", "NodeView", "Question", "answer", "ask", "outlook_of", "view_of"]
