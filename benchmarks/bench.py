"""What a part is given: the data, the sizes, and systems that are loaded once and shared with later parts."""

import itertools
from contextlib import ExitStack
from pathlib import Path

import systems
from corpus import Corpus

# For each median of warm calls. A sixth of them only warm up.
CALLS = 240
# "No slower", with room for noise.
SAME = 1.2


class Bench(ExitStack):
    def __init__(self, data: Path, sizes: list[int], root: Path) -> None:
        super().__init__()
        self.data, self.corpus = data, Corpus(data / "sentences.txt")
        self.small, self.medium, self.large = sizes
        self._folders = (root / str(number) for number in itertools.count())
        self._memfolds: dict[int, systems.Memfold] = {}
        self._mem0s: dict[int, systems.Mem0] = {}

    def folder(self) -> Path:
        (folder := next(self._folders)).mkdir()
        return folder

    def memfold(self, size: int) -> systems.Memfold:
        if size not in self._memfolds:
            self._memfolds[size] = self.enter_context(systems.memfold(self.folder(), self.corpus.facts(size)))
        return self._memfolds[size]

    def mem0(self, size: int) -> systems.Mem0:
        if size not in self._mem0s:
            self._mem0s[size] = self.enter_context(systems.mem0(self.folder(), self.corpus.facts(size)))
        return self._mem0s[size]

    def unload(self) -> None:
        """Stops the shared systems."""
        self.close()
        self._memfolds.clear()
        self._mem0s.clear()
