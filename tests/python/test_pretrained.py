"""Pretrained models through the backend of torch.compile, with nothing left to PyTorch. They are downloaded."""

import pytest
import torch
import transformers

import kernelc.torch


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(function):
    return torch.compile(function, backend="kernelc", fullgraph=True, options={"strict": True})


def assert_agrees(model, **inputs):
    with kernelc.record() as reports:
        got = compiled(model.eval())(**inputs)[0]
    want = model(**inputs)[0]
    error = (got - want).norm() / want.norm()
    print(f"\n{model.name_or_path}: {error:.1e}")
    assert error < 2e-5
    assert torch.equal(got.argmax(-1), want.argmax(-1))
    assert reports


def test_bert():
    name = "google-bert/bert-base-uncased"
    texts = ["The ferry leaves at [MASK] if the fog has lifted.", "Why?"]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    assert_agrees(transformers.AutoModelForMaskedLM.from_pretrained(name), **tokens)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_an_image_classifier(name):
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    assert_agrees(model, pixel_values=torch.randn(2, 3, 224, 224))


@pytest.mark.parametrize("cache", ["static", "dynamic"])
def test_smollm2_generates_the_same_tokens(cache):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)("Tides rise and fall because", return_tensors="pt")
    options = {"min_new_tokens": 32, "max_new_tokens": 32, "do_sample": False, "disable_compile": True}
    want = model.generate(**prompt, **options, cache_implementation=cache)
    model.forward = compiled(model.forward)
    with kernelc.record() as reports:
        assert torch.equal(model.generate(**prompt, **options, cache_implementation=cache), want)
    assert len(reports) >= 32
