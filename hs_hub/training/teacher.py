"""An ensemble as the teacher of a student."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..ensemble.loaded_members import Block
from ..ensemble.modeling import Ensemble
from ..ensemble.output import EnsembleOutput
from ..ensemble.student import Student, StudentOutput
from ..members.files import MemberFiles
from ..members.hidden_states import States
from ..members.outputs import FURTHER_OUTPUTS, HATE, OUTPUTS, STEREOTYPE, TOXICITY
from ..text.windows import Windows


@dataclass(frozen=True)
class TeacherBatch:
    """Some texts as a student reads them, with the ensemble's margins."""

    windows: Windows
    stops: Mapping[int, States]
    known: np.ndarray  # the windows that are a whole text, so that the ensemble's margin is theirs
    margins: np.ndarray  # windows × OUTPUTS; NaN for other windows, and for an output that the ensemble lacks


class Teacher:
    """An ensemble, and the member that is the student's host."""

    def __init__(self, ensemble: Ensemble, host: MemberFiles) -> None:
        self.ensemble = ensemble
        self.host = host
        self.columns = np.unique(ensemble.config.vote.draw(ensemble.config.sizes))
        self.members = [ensemble.members[column] for column in self.columns]

    def ask(self, texts: Sequence[str], student: Student) -> TeacherBatch:
        ensemble, vote = self.ensemble, self.ensemble.config.vote
        block = Block(ensemble.loaded, ensemble.encode(texts, vote), self.members, self.host, student.host_layers)
        windows = block.windows[self.host.reader_key]
        rows = np.flatnonzero([len(own) == 1 for own in windows.of_text])
        logits, absent = ensemble.ask_members(block, rows, vote, self.columns, False), StudentOutput.none(len(rows))
        verdicts = EnsembleOutput(logits[rows], absent.guesses, absent.member_weight, ensemble.config, vote)
        places = np.array([windows.of_text[row][0] for row in rows], dtype=np.int64)
        margins = np.full((len(windows.ids), len(OUTPUTS)), np.nan, np.float32)
        for column in chain([HATE], *(columns for output, columns in FURTHER_OUTPUTS.items() if verdicts.has(output))):
            margins[places, column] = verdicts.margins_of(column)
        return TeacherBatch(windows, student.stops(block, self.host), np.unique(places), margins)

    def new_student(self, width: int, layers: Sequence[int]) -> Student:
        """It starts with the mean lexicon of the members that read as its host does."""
        size = self.host.config.lexicon_size
        outputs = 1 + max(STEREOTYPE, *(member.outputs[-1] for member in self.members))
        student = Student(width, layers, (max(1, size), min(outputs, TOXICITY + 1)), outputs)
        for files in self.members:
            if (
                size
                and not files.is_ngram
                and (files.reader_key, files.config.lexicon_size) == (self.host.reader_key, size)
            ):
                for name, weights in self.ensemble.loaded.member(files).get_submodule("lexicon").named_parameters():
                    share = weights.cpu() / len(self.members)
                    student.lexicon.get_parameter(name)[..., files.config.lexicon_outputs] += share
        return student
