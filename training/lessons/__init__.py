"""For each way of training: its networks, its batches and its losses. The loop is the same for all."""

from .acswinnet import ACSwinNetLesson
from .cycle import CycleLesson
from .flow import FlowLesson
from .lesson import Lesson
from .votes import VotesLesson

LESSONS: dict[str, type[Lesson]] = {
    "votes": VotesLesson,
    "flow": FlowLesson,
    "acswinnet": ACSwinNetLesson,
    "cycle": CycleLesson,
}
