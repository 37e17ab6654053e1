import random

import numpy as np

from streamlearn.hashing.murmur import hash_spans
from tests.hashing import twin


def test_hashes_equal_mmh3_on_arbitrary_bytes():
    rng = random.Random(0)
    data = rng.randbytes(4096)
    lengths = [*range(70), *(rng.randrange(rng.choice([10, 1000])) for _ in range(1001))]
    starts = [rng.randrange(3000) for _ in lengths]
    seeds = [0, 2**32 - 1, *(rng.randrange(2**32) for _ in lengths[2:])]
    padding = [0] * 8
    hashes = np.array(seeds + padding, np.uint32)
    spans = (np.array(numbers + padding, np.int32) for numbers in (starts, lengths))
    hash_spans(np.frombuffer(bytearray(data), np.uint8), *spans, len(lengths), hashes)
    cases = zip(starts, lengths, seeds, strict=True)
    assert hashes[:-8].tolist() == [twin.murmur(data[s : s + n], seed) for s, n, seed in cases]
