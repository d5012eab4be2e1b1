"""Writes a mask for masked_attention.ir: a sliding window, and first tokens that see all and are seen by all."""

import argparse

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("file", help="the SciPy sparse .npz to write")
    parser.add_argument("--length", type=int, default=32768, help="tokens in the sequence")
    parser.add_argument("--reach", type=int, default=128, help="tokens seen on each side")
    parser.add_argument("--global-tokens", type=int, default=16, help="how many")
    settings = parser.parse_args()
    length, reach, shared = settings.length, settings.reach, min(settings.global_tokens, settings.length)
    if length < 1 or min(reach, shared) < 0:
        parser.error("the length must be positive, and no number may be negative")

    tokens = np.arange(length, dtype=np.int32)
    rows = [tokens] * shared
    for token in range(shared, length):
        rows.append(np.concatenate([tokens[:shared], tokens[max(token - reach, shared) : token + reach + 1]]))
    columns = np.concatenate(rows)
    offsets = np.cumsum([0, *map(len, rows)])
    ones = np.ones(len(columns), np.bool_)
    np.savez(settings.file, format=b"csr", shape=(length, length), indptr=offsets, indices=columns, data=ones)


if __name__ == "__main__":
    main()
