"""`make fuzz`: coverage-guided fuzzing of one reader, from the samples. Further arguments go to libFuzzer."""

import shutil
import sys
from pathlib import Path

import atheris

from tests.support.ansible import ROOT
from tests.support.stores import SAMPLES

with atheris.instrument_imports(include=["ansible_collections"]):
    from tests.fuzz import properties

SEEDS = {"document": "rotated-journal", "gzipped": "rotated-journal", "notes": "journal-audit-1"}
SEEDS |= dict.fromkeys(["webhook_proof", "stored_webhook", "recent_ids"], "format-2/hookd/stripe")

if __name__ == "__main__":
    reader, *flags = sys.argv[1:]
    seeds, corpus = SAMPLES / SEEDS.get(reader, reader), ROOT / ".cache/fuzz" / reader
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in filter(Path.is_file, seeds.rglob("*")):
        shutil.copy(seed, corpus / seed.name.lstrip("."))  # libFuzzer passes over hidden files.
    words = corpus.with_suffix(".words")
    words.write_text(
        "".join('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in properties.WORDS[reader])
    )
    arguments = [str(corpus), f"-dict={words}", f"-artifact_prefix={corpus}-", "-max_len=700", "-seed=1", *flags]
    atheris.Setup([sys.argv[0], *arguments], getattr(properties, reader))
    atheris.Fuzz()
