import math

from rl.trainer.validation import Validation


def test_a_model_whose_loss_is_not_a_number_is_never_the_best():
    assert Validation.of([(3.0, 2)], [True]).beats(())
    assert not Validation.of([(math.nan, 2)], [True]).beats(())


def test_faithfulness_by_chance_needs_a_second_story():
    one, two = (Validation.of([(3.0, 2)] * count, [True], [False]) for count in (1, 2))
    assert "valid/faithfulness_shuffled" not in one.metrics
    assert two.metrics["valid/faithfulness_shuffled"] == 0
