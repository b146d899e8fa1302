"""Writes small models into a folder, as seeds for fuzz_onnx_model."""

import sys
import warnings
from pathlib import Path

from onnx.backend.test.case.node import collect_testcases
from random_graphs import random_model

MOST_BYTES = 4096

warnings.simplefilter("ignore")
models = [case.model for case in collect_testcases(None)]
models += [random_model(seed, node_count=1 + seed % 4)[0] for seed in range(1000)]
for number, model in enumerate(models):
    if model.ByteSize() <= MOST_BYTES:
        Path(sys.argv[1], f"{number}.onnx").write_bytes(model.SerializeToString())
