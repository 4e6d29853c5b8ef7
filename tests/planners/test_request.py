import pytest

from basics.errors import UserError
from planners.request import GenerationRequest
from stories.story import Sketch


def test_a_storys_seed_does_not_depend_on_how_many_are_requested():
    few, many = (GenerationRequest.parse("bpot", "Hi.", n=n, seed=1).split() for n in (2, 5))
    assert few == many[:2] and len({request.seed for request in many}) == 5


@pytest.mark.parametrize(
    ("kind", "option"), [("bpot", "walk"), ("graphplan", "flashbacks"), ("bpot", "listener")]
)
def test_another_planners_option_or_an_internal_field_is_refused(kind, option):
    with pytest.raises(TypeError, match=option):
        GenerationRequest.parse(kind, "Hi.", **{option: None})


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"n": "2"}, "n"),
        ({"banned_words": ["x" * 101]}, "banned_words"),
        ({"events": [1]}, "events"),
    ],
)
def test_an_error_names_its_option(options, field):
    with pytest.raises(UserError) as caught:
        GenerationRequest.parse("bpot", "Hi.", **options)
    assert caught.value.field == field


def test_a_plan_is_checked_again_after_an_edit_and_fixes_the_length():
    plan = Sketch.blank(["after"])
    with pytest.raises(UserError, match="already fixes the length"):
        GenerationRequest.parse("bpot", "Hi.", plan, length=2)
    plan.events.append(None)
    with pytest.raises(UserError, match="The plan is not valid"):
        GenerationRequest.parse("bpot", "Hi.", plan)
