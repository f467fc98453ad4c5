"""One full batch, after which the engine's memory has little reason to grow.

torch keeps the memory of its largest passes. Under a steady load those are rare, so without this
the engine would take more now and then, for a long time.
"""

import asyncio
from functools import partial

import torch

from ..audio.constants import N_FRAMES
from ..search.request import Search
from .budget import USUAL_WIDTH
from .engine import Engine


async def run_full_batch(engine: Engine) -> None:
    mel = partial(torch.zeros, engine.config.n_mels, N_FRAMES, device=engine.device)
    # No search ends by itself, so all rows step together until they are abandoned. The largest
    # graph is thus captured first, and the smaller ones fit in its scratch memory.
    search = Search(
        prompt=(engine.tokenizer.sot,),
        width=USUAL_WIDTH,
        suppress=frozenset({engine.tokenizer.eot}),
        timestamps=False,
        abandon=lambda tokens: True,
    )

    async def decode() -> None:
        async with engine.window(mel) as window:
            await window.decode(search)

    await decode()  # until the scheduler has seen a search, it leaves too little room for them
    await asyncio.gather(*(decode() for _ in range(engine.capacity)))
