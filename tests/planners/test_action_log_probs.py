"""The closed-form gradient of the actions' log-probabilities, against autograd's."""

import copy

import pytest
import torch
from torch.testing import assert_close

from planners.action_log_probs import Policy, action_log_probs
from planners.constraints import Actions, Rule
from planners.models.vocabulary import Vocabulary


@pytest.mark.parametrize("temperature", [1.0, 0.7])
@pytest.mark.parametrize("model", ["tiny", "tiny_causal"])
def test_values_entropy_and_gradient_are_those_of_autograd(request, model, temperature):
    actions = request.getfixturevalue(model).actions
    torch.manual_seed(0)
    rules = torch.tensor([*Rule]).repeat(5)
    logits = (3 * torch.randn(len(rules), len(actions.pieces))).requires_grad_()
    policy = actions.log_probs(logits, rules, temperature)
    tokens = policy.exp().multinomial(1)[:, 0]
    tokens[rules == Rule.TEXT_OR_END] = actions.enders[-1]
    expected = policy.gather(1, actions.taken(tokens)[:, None])[:, 0]

    found, entropy = action_log_probs(Policy(actions, temperature), logits, rules, tokens)

    assert_close(found, expected)
    assert_close(entropy, torch.special.entr(policy.detach().exp()).sum(1))
    advantages = torch.randn(len(rules))
    assert_close(*(torch.autograd.grad(each @ advantages, logits) for each in (found, expected)))


def test_a_stop_that_comes_with_its_line_break_counts_as_the_stop(tiny_causal):
    tokenizer = copy.deepcopy(tiny_causal.format.vocabulary.tokenizer)
    tokenizer.add_tokens([".\n", ".\n\n"])  # As Qwen's has.
    stop, *ended = (tokenizer.encode(text)[-1] for text in (".", ".\n", ".\n\n"))
    actions = Actions.of(Vocabulary(tokenizer, ["\n"]), len(tokenizer), torch.device("cpu"))
    logits = torch.zeros(1, len(tokenizer)).index_fill(1, torch.tensor(ended), 12).requires_grad_()
    rules, tokens = torch.tensor([Rule.TEXT_OR_END]), torch.tensor([stop])
    expected = actions.log_probs(logits, rules, 1.0)[:, stop]
    assert expected.exp() > 0.99
    found, _ = action_log_probs(Policy(actions), logits, rules, tokens)
    assert_close(*(torch.autograd.grad(each, logits) for each in (found, expected)))
