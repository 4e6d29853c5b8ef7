import pytest

from stories.language import looks_english


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Rain fell.",
        "Al loved Los Angeles. Al drove a van. Al ate pie a la mode with his son.",
        "zoë ordered crème brûlée at the café. she loved it.",
        "Tom bought milk. Ann baked bread. Everyone ate.",
    ],
)
def test_english_raises_no_alarm(text):
    assert looks_english(text)


@pytest.mark.parametrize(
    "text",
    [
        "Marie est allée au marché. Elle a acheté des pommes pour sa mère.",
        "Juan fue al mercado. Compró una manzana para su madre.",
        "Anna ging in den Wald. Sie war müde und hatte Hunger.",
        "Ela foi ao mercado com um amigo. Não comprou nada.",
        "Маша пошла в лес. Она заблудилась.",
        "小明去了学校。他很高兴。",
        "Juma alikwenda sokoni asubuhi. Alinunua matunda mengi sana kwa mama yake. " * 3,
    ],
)
def test_other_languages_do(text):
    assert not looks_english(text)
