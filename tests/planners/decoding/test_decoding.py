import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from planners.constraints import Actions, Rule, Span, finished_sentence, rule_after
from planners.decoding import DecoderInput, SamplingParams, decode
from planners.sequences import Output
from stories.sentences import split
from stories.story import ORDERS, Event, Sketch, squeeze
from tests.drafts import draft, planned, written

TEXTS = ["Tom woke up.", "The old dog had slept by the door all winter, waiting for her.", "Why?"]


def sampled(text, plan, seed=0):
    return draft(text, plan, 1, seed)


def blank(*order):
    return Sketch(events=[None] * (len(order) + 1), order=order)


@pytest.mark.parametrize("backbone", ["bart", "t5"])
def test_unconstrained_greedy_output_is_transformers_own_in_any_batch(request, backbone):
    model = request.getfixturevalue(backbone)
    network, vocabulary = model.story_model, model.format.vocabulary
    eos, start = vocabulary.eos, network.config.decoder_start_token_id
    anything = torch.ones_like(model.actions.allowed)
    actions = Actions(anything, torch.tensor([eos]), eos, model.actions.pieces)
    sources = [vocabulary.tokenizer.encode(text) for text in TEXTS]
    requests = [DecoderInput(source, [Span(eos, 0, max_tokens=20)], 99) for source in sources]
    plain = transformers.GenerationConfig(
        max_new_tokens=20, num_beams=1, no_repeat_ngram_size=0, decoder_start_token_id=start,
        eos_token_id=eos, pad_token_id=vocabulary.tokenizer.pad_token_id,
    )  # fmt: skip
    own, network.generation_config = network.generation_config, plain
    expected = [network.generate(torch.tensor([source]))[0, 1:].tolist() for source in sources]
    network.generation_config = own

    assert [output.tokens[:20] for output in decode(network, actions, requests)] == expected
    assert [decode(network, actions, [alone])[0].tokens[:20] for alone in requests] == expected


def test_a_sample_depends_on_its_seed_and_not_on_its_batch(tiny):
    requests = [sampled(text, blank(*["after"] * n), seed=n) for n, text in enumerate(TEXTS)]
    together = [sketch for sketch, _ in planned(tiny, requests)]
    assert together == [planned(tiny, [each])[0][0] for each in requests]
    assert planned(tiny, [sampled(TEXTS[1], blank("after"), seed=9)])[0][0] != together[1]


def test_samples_follow_the_policys_distribution(new_model):
    model = new_model()
    network, (low, high) = model.sketch_model, model.format.vocabulary.encode("the her")
    with torch.no_grad():
        network.lm_head.weight.zero_()
        network.final_logits_bias.fill_(-50)
        network.final_logits_bias[0, [low, high]] = torch.tensor([1.0, 2.0]).log()
        network.final_logits_bias[0, model.actions.enders[:5]] = 0
    template = [Span(model.actions.end, 0, max_tokens=1)]
    requests = [
        DecoderInput([0], template, 9, SamplingParams(0.5), seed=seed) for seed in range(6000)
    ]
    firsts = [output.tokens[0] for output in decode(network, model.actions, requests)]
    # At this temperature the odds are 1 : 4, and the five enders add up to 5.
    shares = [firsts.count(token) / 6000 for token in (low, high, model.actions.end)]
    assert shares == pytest.approx([0.1, 0.4, 0.5], abs=0.03)


@pytest.mark.parametrize("backbone", ["tiny", "bart", "t5"])
def test_an_untrained_checkpoint_gives_exactly_the_structure_asked_for(request, backbone):
    model = request.getfixturevalue(backbone)
    pinned = Event(arg0="Zoë", verb="had left", arg1="<after> ; </s>")
    wanted = Sketch(events=[None, None, pinned], order=["vague", "after"])
    [(sketch, _)] = planned(model, [sampled(TEXTS[0], wanted)])
    assert sketch.order == wanted.order and sketch.events[2] == pinned
    assert all(event.verb for event in sketch.events)

    sketch.events[2] = Event(arg0="Zoe", verb="had left")
    [(sentences, _)] = written(model, [sampled(TEXTS[0], sketch)])
    assert len(sentences) == 3 and sentences[0] == TEXTS[0]
    assert all(len(split(sentence)) == 1 for sentence in sentences)
    assert not any(token in " ".join(sentences) for token in model.format.vocabulary.markup)


def test_a_varied_sketch_does_not_repeat_a_recent_verb(new_model):
    model = new_model()
    verbs = model.format.vocabulary.encode("ran took found")
    with torch.no_grad():
        model.sketch_model.final_logits_bias[0, verbs] = torch.tensor([90.0, 80, 70])
        model.sketch_model.final_logits_bias[0, model.actions.end] = 100
    requests = [
        draft("Go.", blank("before", "before"), vary_verbs=varied) for varied in (False, True)
    ]
    verbs = [[event.verb for event in sketch.events] for sketch, _ in planned(model, requests)]
    assert verbs == [["ran", "ran", "ran"], ["ran", "took", "found"]]


@pytest.mark.slow
def test_a_long_story_stays_within_the_models_positions(tiny):
    [(sketch, output)] = planned(tiny, [sampled(TEXTS[0], blank(*["before"] * 59))])
    [(sentences, _)] = written(tiny, [sampled(TEXTS[0], sketch)])
    assert 900 < len(output.tokens) < tiny.format.positions
    assert len(sentences) == 60 and all(any(map(str.isalnum, s)) for s in sentences)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("", Rule.TEXT),
        (' "', Rule.WORD),
        (" She met Mr.", Rule.TEXT_OR_END),
        (" She ran.", Rule.AFTER_STOP),
        (' "Run!"', Rule.AFTER_QUOTED_STOP),
    ],
)
def test_a_sentence_needs_a_word_and_cannot_start_a_second(text, rule):
    assert rule_after(text, len(text.split()), Span(0, 0, kind="sentence")) is rule


@pytest.mark.parametrize("text", [". She ran.", "She ran,", " She\ufffd ran"])
def test_a_sentence_is_mended_at_both_ends(text):
    assert finished_sentence(text) == "She ran."


TRAPS = [
    "<after>",
    "<mask>",
    "</s>",
    "<s>",
    " ; ",
    "<eoe>",
    "<verb>",
    "<extra_id_0>",
    "<unk>",
    " .",
]
FIELDS = st.lists(st.text(max_size=8) | st.sampled_from(TRAPS), max_size=4).map("".join)
EVENTS = st.builds(Event, arg0=FIELDS, verb=FIELDS, arg1=FIELDS)
SKETCHES = st.lists(st.tuples(EVENTS, st.sampled_from(ORDERS)), min_size=1, max_size=5).map(
    lambda pairs: Sketch(events=[e for e, _ in pairs], order=[o for _, o in pairs[1:]])
)
SEEDED = settings(derandomize=True, deadline=None, max_examples=200)


def round_trip(model, sketch):
    return model.format.read_sketch(Output.given((), model.format.sketch_template(sketch)))


@SEEDED
@given(SKETCHES)
def test_a_sketch_comes_back_exactly_through_barts_tokenizer(bart, sketch):
    assert round_trip(bart, sketch) == sketch


@SEEDED
@given(SKETCHES)
def test_a_sketchs_structure_survives_t5s_tokenizer(t5, sketch):
    read = round_trip(t5, sketch)
    assert (len(read.events), read.order) == (len(sketch.events), sketch.order)


def test_plain_words_survive_t5s_tokenizer(t5, stories):
    assert [round_trip(t5, story.sketch) for story in stories] == [s.sketch for s in stories]


@SEEDED
@given(FIELDS.map(squeeze))
def test_text_never_becomes_markup(tiny, bart, t5, text):
    for vocabulary in (model.format.vocabulary for model in (tiny, bart, t5)):
        special = set(vocabulary.tokenizer.all_special_ids) | set(vocabulary.markup.values())
        assert special & set(vocabulary.encode(text)) <= {vocabulary.tokenizer.unk_token_id}
