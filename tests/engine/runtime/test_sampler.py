"""The sampler: each request's own options, in one batch."""

import pytest
import torch
from transformers import RepetitionPenaltyLogitsProcessor

from engine.runtime.request import Request
from engine.runtime.sampler import Sampler
from engine.runtime.sampling_params import SamplingParams

DRAWS = 4000
SHARES = [
    ({}, [0, 1, 0, 0]),
    ({"temperature": 1}, [1, 4, 2, 3]),
    ({"temperature": 0.5}, [1, 16, 4, 9]),
    ({"temperature": 1e-45}, [0, 1, 0, 0]),
    ({"temperature": 0, "top_k": 3}, [0, 1, 0, 0]),
    ({"top_k": 2}, [0, 4, 0, 3]),
    ({"top_k": 99}, [1, 4, 2, 3]),
    ({"top_p": 0.75}, [0, 4, 2, 3]),
    ({"top_p": 0.01}, [0, 1, 0, 0]),
    ({"top_p": 1}, [1, 4, 2, 3]),
    ({"top_k": 3, "top_p": 0.75}, [0, 4, 0, 3]),
    ({"min_p": 0.4}, [0, 4, 2, 3]),
    ({"min_p": 0.4, "temperature": 0.5}, [0, 16, 0, 9]),
]


def request_with(prompt=(0,), **options):
    return Request(prompt, SamplingParams.parse(options), 100, ())


def sample(sampler, logits, requests):
    return [token for _, token, _ in sampler(logits, requests).wait()]


def test_samples_follow_each_requests_own_distribution(device):
    requests = [request_with(seed=0, **options) for options, _ in SHARES] * DRAWS
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3], device=device).log().expand(len(requests), -1)
    tokens = torch.tensor(sample(Sampler(torch.device(device)), logits, requests)).view(DRAWS, -1)
    for (options, shares), own in zip(SHARES, tokens.T, strict=True):
        counts, wanted = own.bincount(minlength=4), [share / sum(shares) for share in shares]
        # Four standard deviations.
        assert (counts / DRAWS).tolist() == pytest.approx(wanted, abs=2 / DRAWS**0.5), options
        assert (counts == 0).tolist() == [share == 0 for share in shares], options


def test_penalties_count_the_prompt_and_the_output_as_their_sources_do(device):
    """The repetition penalty is transformers'. The other two are OpenAI's, which leave the prompt out."""
    logits, prompt = torch.randn(12, generator=torch.Generator().manual_seed(0)) - 0.5, [3, 3, 5, 9]
    penalties = [(1.7, 0, 0), (1, 0.6, 0), (1, 0, 0.3), (1, 0, 0), (1.2, -0.1, 0.4)]
    requests = [
        request_with(
            prompt, repetition_penalty=repetition, presence_penalty=presence, frequency_penalty=frequency
        )
        for repetition, presence, frequency in penalties
    ]
    sampler = Sampler(torch.device(device))
    outputs = zip(
        *(sample(sampler, logits.to(device).expand(5, -1), requests) for _ in range(20)), strict=True
    )
    for (repetition, presence, frequency), output in zip(penalties, outputs, strict=True):
        for index, token in enumerate(output):
            before = torch.tensor([*prompt, *output[:index]])
            scores = RepetitionPenaltyLogitsProcessor(float(repetition))(before[None], logits[None].clone())[
                0
            ]
            counts = before[len(prompt) :].bincount(minlength=12)
            assert token == (scores - frequency * counts - presence * (counts > 0)).argmax()


def test_logprobs_are_the_models_own_and_only_for_those_who_ask(device):
    logits = torch.tensor([0.1, 0.4, 0.2, 0.3], device=device).log().add(5).expand(3, -1)
    requests = [request_with(), request_with(logprobs=0), request_with(logprobs=9, temperature=9, top_k=1)]
    none, chosen, listed = (found for _, _, found in Sampler(torch.device(device))(logits, requests).wait())
    assert none is None and chosen.top == ()
    assert [token for token, _ in listed.top] == [1, 3, 2, 0]
    values = torch.tensor([chosen.logprob, listed.logprob, *(value for _, value in listed.top)]).exp()
    assert values.tolist() == pytest.approx([0.4, 0.4, 0.4, 0.3, 0.2, 0.1], abs=1e-5)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_logit_that_is_not_finite_fails_only_its_own_request(device, bad):
    logits = torch.tensor([[0, 9, bad], [0, 9, 1], [0, 9, bad]], device=device)
    requests = [request_with(), request_with(), request_with(top_p=0.5, repetition_penalty=2, logprobs=1)]
    assert sample(Sampler(torch.device(device)), logits, requests) == [None, 1, None]
