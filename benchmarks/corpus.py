"""Facts, documents and queries, all made from one file of sentences, the same in every run."""

import itertools
import random
from pathlib import Path

DOCUMENT_BYTES = 2000
_OPENINGS = "what about", "is it true that", "do we know whether", "notes on", "remind me why"


class Corpus:
    def __init__(self, file: Path) -> None:
        self._sentences = file.read_text().splitlines()
        self._chance = random.Random(0)
        self._numbers = itertools.count(1)
        self._asked: set[str] = set()

    def facts(self, count: int, skip: int = 0) -> list[str]:
        if skip + count > len(self._sentences):
            raise ValueError(f"The data has {len(self._sentences):,} sentences, not {skip + count:,}. Lower --sizes.")
        return self._sentences[skip : skip + count]

    def new_facts(self, count: int) -> list[str]:
        """Texts that no store has yet."""
        return [f"Note {next(self._numbers)}: {text}" for text in self._chance.choices(self._sentences, k=count)]

    def documents(self, count: int) -> list[str]:
        """Markdown of about 2 KB each, in paragraphs of five sentences."""
        sentences, documents = iter(self._sentences), []
        for number in range(count):
            text = f"# Notes {number}"
            while len(text.encode()) < DOCUMENT_BYTES - 100:
                text += "\n\n" + " ".join(line.rstrip(" .") + "." for line in itertools.islice(sentences, 5))
            documents.append(text)
        return documents

    def queries(self, count: int, among: int) -> list[str]:
        """Questions with two thirds of the words of one of the first `among` facts. None is ever given twice."""
        queries: list[str] = []
        while len(queries) < count:
            words = self._sentences[self._chance.randrange(among)].lower().rstrip(" .").split()
            kept = sorted(self._chance.sample(range(len(words)), max(1, 2 * len(words) // 3)))
            query = f"{self._chance.choice(_OPENINGS)} {' '.join(words[index] for index in kept)}?"
            if query not in self._asked:
                self._asked.add(query)
                queries.append(query)
        return queries
