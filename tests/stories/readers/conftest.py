import pytest

from stories.readers import Found, read


@pytest.fixture
def reading(tmp_path):
    def results(name, text, columns=None):
        (tmp_path / name).write_text(text)
        return list(read([tmp_path / name], columns))

    return results


@pytest.fixture
def told(reading):
    """Each story's sentences, or the reason why there is none."""
    return lambda *arguments: [
        row.story.sentences if isinstance(row, Found) else row.reason for row in reading(*arguments)
    ]
