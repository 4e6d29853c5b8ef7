"""Divide a long story into windows of whole sentences, so that a model learns from all of it."""

from stories.story import Story


def windows(story: Story, most_words: int) -> list[Story]:
    """The sentence before a window opens it, or is its prompt if the story is told from one.

    A later window's title is the sentence before it too. A window has a sentence to learn however
    long that is, and every sentence is learned once.
    """
    words = [len(sentence.split()) for sentence in story.sentences]
    if sum(words) <= most_words:
        return [story]
    overlap = int(story.prompt is None)
    found, new = [], overlap
    while new < len(words):
        start, end = new - overlap, new + 1
        size = sum(words[start:end])
        while end < len(words) and (size := size + words[end]) <= most_words:
            end += 1
        found.append((start, end))
        new = end
    return [_window(story, *span) for span in found] if len(found) > 1 else [story]


def _window(story: Story, start: int, end: int) -> Story:
    before = story.sentences[start - 1] if start else None
    own = {
        "id": f"{story.id}+from-{start + 1}" if start else story.id,
        "title": story.title and (before or story.title),
        "prompt": story.prompt and (before or story.prompt),
        "messages": None if start else story.messages,
        # Phrases do not line up with sentences, so any are found again.
        "phrases": None if story.phrases else story.phrases,
    }
    return story.part(start, end).model_copy(update=own)
