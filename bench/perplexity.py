"""A language model's perplexity on a text under each recipe, through torch.compile. It needs transformers."""

import argparse
import importlib
from pathlib import Path

import torch

transformers = importlib.import_module("transformers")
importlib.import_module("kernelc.torch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="its name or its folder")
    parser.add_argument("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="a file")
    parser.add_argument("--windows", type=int, default=4, help="how many of 512 tokens to read, from the start")
    parser.add_argument("--scaling", nargs="+", default=["none", "mxfp8", "mxfp4", "nvfp4"], help="the recipes")
    settings = parser.parse_args()
    torch.set_grad_enabled(False)
    model = transformers.AutoModelForCausalLM.from_pretrained(settings.model, dtype=torch.float32).eval()
    text = " ".join(settings.text.read_text("utf-8").split())
    tokens = transformers.AutoTokenizer.from_pretrained(settings.model)(text, return_tensors="pt").input_ids
    windows = tokens[0].unfold(0, 512, 512)[: settings.windows]
    for scaling in ["eager", *settings.scaling]:
        options = {"scaling": scaling, "strict": True, "freeze": True}
        run = model if scaling == "eager" else torch.compile(model, backend="kernelc", options=options)
        losses = [
            torch.nn.functional.cross_entropy(run(window[None], use_cache=False).logits[0, :-1], window[1:])
            for window in windows
        ]
        print(f"{scaling}: {torch.stack(losses).mean().exp():.3f}", flush=True)


if __name__ == "__main__":
    main()
