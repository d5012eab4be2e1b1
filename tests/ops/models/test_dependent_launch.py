"""ptxas may move a load through the read-only cache, and the simulator, which runs PTX, would not see that."""

import zipfile

import pytest
from gpu import ARCHITECTURE
from machine_code import blocks_of, link, sections_of
from runner import ROOT

WAIT = r"ACQBULK"
# A tensor map is a parameter, so it may be prefetched early.
MUST_FOLLOW_THE_WAIT = r"(LDG|STG|LD|ST|ATOM|ATOMG|RED|REDG|LDGSTS|UTMALDG|UTMASTG|UBLKCP|EXIT)\b"


def before_the_wait(listing):
    """The instructions that can be reached without passing it."""
    blocks = blocks_of(listing)
    link(blocks)
    seen, pending = {blocks[0]}, [blocks[0]]
    while pending:
        block = pending.pop()
        for each in block.code:
            if each.is_a(WAIT) and not each.is_predicated:
                break
            yield each
        else:
            pending += [each for each in block.successors if each not in seen]
            seen.update(block.successors)


@pytest.mark.only("sm_90", "sm_100")
@pytest.mark.parametrize("example", ["llama_decode", "deepseek_experts", "conjugate_gradients"])
def test_no_machine_code_touches_global_memory_or_exits_before_its_wait(kc, example):
    kc.command("compile", ROOT / f"examples/{example}.ir", "--arch", ARCHITECTURE, "-o", "all.kcb")
    with zipfile.ZipFile(kc.folder / "all.kcb") as bundle:
        cubins = [bundle.read(name) for name in bundle.namelist() if name.endswith(".cubin")]
    assert cubins
    for cubin in cubins:
        for symbol, listing in sections_of(cubin).items():
            assert [each.text for each in before_the_wait(listing) if each.is_a(MUST_FOLLOW_THE_WAIT)] == [], symbol
