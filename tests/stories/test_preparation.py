import json
from collections import Counter

import pytest

from basics.errors import UserError
from stories.annotation import Annotator
from stories.corpus import PARTS, Corpus
from stories.preparation import Sources, gather
from stories.sentences import split
from stories.words import verbs_used

HEADER = "storyid,storytitle,sentence1,sentence2\n"
KEYS = "Mia could not open her door.,She had left her keys at work."


@pytest.fixture
def records(tmp_path):
    def write(name, stories):
        (tmp_path / name).write_text("".join(story.model_dump_json() + "\n" for story in stories))
        return tmp_path / name

    return write


def parts_of(folder):
    corpus = Corpus(folder)
    return {story.id: part for part in PARTS for story in getattr(corpus, part)}


def report_of(folder):
    return json.loads((folder / "report.json").read_text())


def test_annotate_prints_every_story_in_order(analepsis, tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER}7,Lost keys,{KEYS}\n8,Again,{KEYS}\n")
    first, second = map(json.loads, analepsis("annotate", tmp_path / "a.csv").out.splitlines())
    assert second["id"] == "8"
    assert first == {
        "id": "7",
        "title": "Lost keys",
        "prompt": None,
        "sentences": KEYS.split(","),
        "events": [
            {"arg0": "Mia", "verb": "could not open", "arg1": "her door"},
            {"arg0": "She", "verb": "had left", "arg1": "her keys"},
        ],
        "order": ["after"],
        "phrases": ["(not)open", "leav"],
    }


def test_everything_dropped_or_doubted_is_reported_with_its_line(analepsis, tmp_path):
    rows = [
        f"1,Keys,{KEYS}",
        f"2,Shouted,{KEYS.upper()}",
        "3,Empty,,",
        f"4,Long,{'Very ' * 30}long.,It ended.",
        "5,German,Der Hund lief am Morgen durch den Wald.,Danach schlief er unter dem Baum.",
    ]
    file, out = tmp_path / "a.csv", tmp_path / "out"
    file.write_text(HEADER + "\n".join(rows))
    result = analepsis("prepare", file, "--out", out, "--max-words", 30)
    report = report_of(out)
    lines = {
        reason: [place["line"] for place in entry["where"]]
        for reason, entry in (report["dropped"] | report["warnings"]).items()
    }
    assert lines == {"duplicate": [3], "no text": [4], "over --max-words": [5], "not English": [6]}
    assert report["read"] == 5 and sum(report["kept"].values()) == 2
    assert report["order_shares"]["after"] == 0.5
    assert f"Dropped 1 (duplicate): {file}:3" in result.out and "not English" in result.out


def test_a_story_keeps_its_part_as_the_corpus_grows(analepsis, records, stories, tmp_path):
    def prepare(name, chosen, *options):
        file = records(f"{name}.jsonl", chosen)
        analepsis("prepare", file, "--out", tmp_path / name, "--split", "60:20:20", *options)
        return parts_of(tmp_path / name)

    small, grown = prepare("small", stories[::3]), prepare("grown", stories[::-1])
    assert small.items() <= grown.items()
    assert Counter(grown.values())["train"] / len(grown) == pytest.approx(0.6, abs=0.08)
    assert prepare("reseeded", stories, "--seed", 1) != grown


def test_a_split_corpus_stays_so_and_its_overlap_is_reported(analepsis, records, stories, tmp_path):
    train, test = records("a.jsonl", stories[:5]), records("b.jsonl", stories[4:7])
    analepsis("prepare", "--train", train, "--test", test, "--out", tmp_path / "out")
    corpus = Corpus(tmp_path / "out")
    assert (corpus.train, corpus.valid, corpus.test) == (stories[:5], [], stories[4:7])
    assert report_of(tmp_path / "out")["warnings"]["overlap of test with train"]["count"] == 1


def test_a_folder_of_named_parts_stays_split(analepsis, records, stories, tmp_path):
    (tmp_path / "in").mkdir()
    records("in/train.jsonl", stories[:3])
    (tmp_path / "in" / "Dev.csv").write_text(f"{HEADER}7,Keys,{KEYS}")
    (tmp_path / "in" / "README").write_text("Some notes.")
    result = analepsis("prepare", tmp_path / "in", "--out", tmp_path / "out")
    assert parts_of(tmp_path / "out") == {s.id: "train" for s in stories[:3]} | {"7": "valid"}
    assert "Not read: README" in result.err
    analepsis("prepare", tmp_path / "out", "--out", tmp_path / "again")
    assert parts_of(tmp_path / "again") == parts_of(tmp_path / "out")


def test_the_later_of_two_prepares_replaces_nothing(analepsis, records, stories, tmp_path):
    out = tmp_path / "out"

    def overtaken(annotator, chunks):
        analepsis("prepare", records("b.jsonl", stories[:3]), "--out", out)
        return map(annotator, chunks)

    (tmp_path / "a.csv").write_text(f"{HEADER}1,Keys,{KEYS}")
    with gather(Sources([tmp_path / "a.csv"])) as slow, pytest.raises(UserError, match="meanwhile"):
        slow.write(out, Annotator(), overtaken)
    assert set(parts_of(out)) == {story.id for story in stories[:3]}
    assert [set(parts_of(kept)) for kept in tmp_path.glob("out-*")] == [{"1"}]


def test_an_interrupted_prepare_leaves_nothing(tmp_path):
    def interrupt(annotator, chunks):
        yield from map(annotator, chunks)
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text(f"{HEADER}1,Keys,{KEYS}")
    with gather(Sources([tmp_path / "a.csv"])) as gathered, pytest.raises(KeyboardInterrupt):
        gathered.write(tmp_path / "out", Annotator(), interrupt)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a.jsonl", "--out", "."], ["already exists"]),
        (["a.jsonl", "--out", "out", "--split", "90:10"], ["three shares"]),
        (["a.jsonl", "--out", "out", "--split", "nan:1:1"], ["three shares"]),
        (["a.jsonl", "--out", "out", "--train", "a.jsonl"], ["either"]),
        (["a.jsonl", "--out", "out", "--max-words", "2"], ["No story is left", "--max-words"]),
        (["b.jsonl", "--out", "out"], ["b.jsonl does not exist"]),
    ],
    ids=lambda value: value[-1],
)
def test_a_mistake_is_refused(analepsis, records, stories, tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(records("a.jsonl", stories[:2]).parent)
    result = analepsis("prepare", *arguments)
    assert result.refused(*words), result
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_the_sample_is_annotated_varied_and_half_flashbacks(stories):
    assert len({story.title for story in stories}) == len({s.text for s in stories}) >= 300
    assert all(story.annotated and len(split(story.text)) == 5 for story in stories)
    assert sum(bool(story.flashbacks) for story in stories) / len(stories) == 0.5
    places = Counter(place for story in stories for place in story.flashbacks)
    assert min(places[place] for place in (2, 3, 4, 5)) >= 30


def test_faithfulness_counts_main_verbs_by_their_stems():
    verbs = ["had not opened", "was", "gave up", "had been", "ran"]
    sentences = ["He opens it.", "It was red.", "She gave in.", "It had been.", "He sat."]
    assert verbs_used(verbs, sentences) == [True, True, False]
