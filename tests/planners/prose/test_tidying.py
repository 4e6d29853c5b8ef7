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
        f"The Key\n\n{FIRST}\n\n{SECOND}\n\nThis tells event 3. Let me know if you want more.",
    ],
)
def test_only_the_story_is_kept(reply):
    assert story_text(reply) == STORY


@pytest.mark.parametrize(
    "text",
    [
        '"Sure! Here is the story," she said.',
        '"Let me know," said Bo.',
        "The end of the rope was wet.",
        "She saw the outline of a man.",
        "Part of him wanted to go.",
    ],
)
def test_story_that_looks_like_a_remark_is_kept(text):
    assert story_text(text) == [[text]]
