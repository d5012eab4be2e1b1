"""Builds the fuzzer beside a build of kernelc, and runs it on each parser. Its corpora and findings stay there."""

import argparse
import gzip
import io
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import safetensors.numpy
import scipy.io
import scipy.sparse

ROOT = Path(__file__).parents[2]
SAMPLE = np.array([[1.0, 0, 3, 0], [0, 5, 0, 0], [3, 0, 0, 2], [0, 0, 2, 7]])
ARRAYS = [SAMPLE, SAMPLE.T.astype(">f2"), SAMPLE.astype("u8").reshape(2, 4, 2), SAMPLE[0] > 0, np.array(1, "g")]


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def member(archive, *names):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return b"".join(opened.read(name) for name in names if name in opened.namelist())


def seeds(build):
    sparse = scipy.sparse.coo_array(SAMPLE)
    forms = [sparse, sparse.reshape(2, 4, 2), sparse.tobsr((2, 2)), sparse.tocsr(), sparse.tocsc(), sparse.todia()]
    archives = [saved(scipy.sparse.save_npz, form) for form in forms]
    parts = [
        f"{name}.npy"
        for name in ("format", "shape", "data", "indices", "indptr", "row", "col", "offsets", "coords")
    ]
    bundles = [
        subprocess.check_output([build / "bin/kernelc", "compile", path, "--arch", "cpu", "-o", "/dev/stdout"])
        for path in (ROOT / "examples").glob("*.ir")
    ]
    return {
        "npy": [saved(np.save, array) for array in ARRAYS],
        "npz": [*archives, saved(np.savez, *ARRAYS)],
        "scipy": [member(archive, *parts) for archive in archives],
        "safetensors": [safetensors.numpy.save({"a": SAMPLE, "b": SAMPLE.astype("i2")}, {"by": "me"})],
        "mtx": [
            saved(scipy.io.mmwrite, matrix, **options)
            for matrix in (SAMPLE, sparse, SAMPLE.astype(int), np.tril(SAMPLE) - np.triu(SAMPLE))
            for options in ({}, {"symmetry": "general"})
        ],
        "gzip": [gzip.compress(archives[0]), gzip.compress(b"1") * 2],
        "index": [b'{"metadata": {"total_size": 8}, "weight_map": {"a": "1.safetensors", "b": "x/../2"}}'],
        "manifest": [member(bundles[0], "manifest.json")],
        "plan": [b"".join(member(bundle, "cpu/plan.json").split()) for bundle in bundles],
    }


def fuzz(folder, target, files, seconds):
    corpus = folder / "corpora" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(files):
        (corpus / f"seed{number}").write_bytes(content)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=16384", "-malloc_limit_mb=256"]
    done = subprocess.run(
        [folder / "bin/kernelc-fuzz", corpus, *limits, f"-artifact_prefix={folder}/{target}-"],
        env=os.environ | {"FUZZ_TARGET": target},
        capture_output=True,
        errors="replace",
        check=False,
    )
    print(f"{target}:", "\n".join(done.stderr.splitlines()[-60 if done.returncode else -1 :]), flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=int, default=60, help="for each parser")
    settings = parser.parse_args()
    folder = Path(f"{settings.build}-fuzz")
    options = [f"-DKERNELC_{name}=OFF" for name in ("COMPILER", "CUDA", "TESTS", "BENCHMARKS")]
    options += [
        "-DKERNELC_SANITIZE=address,undefined,fuzzer-no-link",
        "-DCMAKE_C_COMPILER=clang-22",
        "-DCMAKE_CXX_COMPILER=clang++-22",
    ]
    subprocess.run(["cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", *options], check=True)
    subprocess.run(["cmake", "--build", folder, "--target", "kernelc-fuzz"], check=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = [pool.submit(fuzz, folder, *pair, settings.seconds) for pair in seeds(settings.build).items()]
    sys.exit(0 if all(run.result() for run in runs) else 1)


if __name__ == "__main__":
    main()
