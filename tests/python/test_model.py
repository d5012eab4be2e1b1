"""A pretrained model in MXFP8. It is downloaded from Hugging Face."""

import pytest
import torch
import transformers

import kernelc.torch as kt

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The ferry leaves at dawn if the fog has lifted.",
    "A sparse matrix stores only the entries that are not zero.",
    "She planted beans along the southern wall, and squash behind them.",
    "Interest rates fell for the third quarter in a row.",
    "Why?",
    "Rounding each product once gives the same bits on every machine, whatever the order of the sum may be.",
    "He tuned the cello, then played the slow movement twice.",
    "Keep the vaccine between two and eight degrees.",
]


def embeddings(model, tokens):
    with torch.no_grad():
        states = model(**tokens).last_hidden_state
    return (states * tokens["attention_mask"][..., None]).sum(1)


@pytest.mark.parametrize("freeze", [False, True])
def test_minilm_keeps_its_embeddings_under_torch_compile(freeze):
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(SENTENCES, padding=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32).eval()
    wide = embeddings(model, tokens)
    kt.convert_to_fp8(model, "mxfp8", freeze=freeze)
    assert not any(type(layer) is torch.nn.Linear for layer in model.modules())
    cosines = torch.cosine_similarity(embeddings(torch.compile(model, fullgraph=True), tokens), wide)
    print(f"\ncosines: least {cosines.min():.4f}, mean {cosines.mean():.4f}")
    assert 0.99 <= cosines.min() < 0.99999
