"""Runs in AllenNLP's environment (Python 3.9), where nothing of Analepsis can be imported.

    python -I allennlp_worker.py ARCHIVE

Each line in is a JSON list of {"words": [...], "verb": index}; each line out, their BIO tags.
"""

import json
import os
import sys

BATCH_SIZE = 32


def main(archive_path: str) -> None:
    # Answers keep the real standard output to themselves, whatever a library prints.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    from allennlp.data import Token
    from allennlp.models.archival import load_archive
    from allennlp_models.structured_prediction import SemanticRoleLabelerPredictor

    archive = load_archive(archive_path)
    reader = archive.validation_dataset_reader
    if archive.model.default_predictor != "semantic_role_labeling":
        sys.exit(f"it holds a {type(archive.model).__name__}, which does not label semantic roles")
    # The words and the verb are given, so the predictor need not download a tagger of its own.
    predictor = SemanticRoleLabelerPredictor(archive.model, reader, language="blank:en")

    for line in sys.stdin:
        instances = [
            reader.text_to_instance(
                [Token(word) for word in frame["words"]],
                [int(index == frame["verb"]) for index in range(len(frame["words"]))],
            )
            for frame in json.loads(line)
        ]
        tags = [
            frame["tags"]
            for start in range(0, len(instances), BATCH_SIZE)
            for frame in predictor.predict_instances(instances[start : start + BATCH_SIZE])["verbs"]
        ]
        print(json.dumps(tags), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
