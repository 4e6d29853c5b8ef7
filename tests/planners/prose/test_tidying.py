import pytest

from planners.prose.tidying import story_text

STORY = [["Ann found a key.", '"It is his. I know it," she said.'], ["Bo shrugged."]]
FIRST, SECOND = (" ".join(paragraph) for paragraph in STORY)


@pytest.mark.parametrize(
    "reply",
    [
        f"Sure! Here is the story:\n\n{FIRST}\n\n{SECOND}\n\nI hope you enjoy it!",
        f"Certainly! I'd be happy to help. {FIRST}\n{SECOND}\n\nThe End.",
        f"<think>I will write. It is easy.</think># The Key\n{FIRST}\n\n---\n\n{SECOND}",
        f"**Title: The Key**\n\nChapter 1\n\n1. {FIRST}\n2. {SECOND}\n\n(Word count: 14)",
        f"Event 3 (40 words): Flashback: {FIRST}\n\n- *{SECOND}* Then he went to the",
        f'```\n{FIRST}\n\n{SECOND} "No. I will not. You',
        f"Sure, I can do that. {FIRST}\n{SECOND} (Note: It is short. I can expand it.)",
        f"I plan. I go.</think>Here's the story: {FIRST}\n{SECOND}\nShall I continue?",
        f"Event 1: Ann finds a key.\n\n{FIRST.replace('found ', 'found' + chr(10))}\n{SECOND}",
        f"The Key\n\n{FIRST}\n\n{SECOND}\n\nThis tells event 3. Let me know if you want more.",
    ],
)
def test_only_the_story_is_kept(reply):
    assert story_text(reply, ["Ann finds a key"]) == STORY


@pytest.mark.parametrize(
    "text",
    [
        '"Sure! Here is the story," she said.',
        '"Let me know," said Bo.',
        "The end of the rope was wet.",
        "She saw the outline of a man.",
        "Part of him wanted to go.",
        "I will tell you the story of my father.",
        "As an AI, I had never seen rain.",
        'The plank was 6" wide.',
        'She said:\n"It began in May.\n"Then it ended."',
    ],
)
def test_story_that_looks_like_a_remark_is_kept(text):
    assert story_text(text) == [[line] for line in text.splitlines()]


def test_a_refusal_is_no_story():
    assert story_text("I can't help with that request. Ask me another.") == []
