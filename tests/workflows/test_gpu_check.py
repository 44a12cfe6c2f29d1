"""The GPU's code paths, on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK_NETWORK, run_cli

from hmrec import kernels
from hmrec.candidates.search import CpuIndex, GpuIndex
from hmrec.errors import UserError
from hmrec.runtime.tensorflow import GPU, keras, tf
from hmrec.workflows.gpu_check import parse_gpu_messages, run_trial, validate_agreement, validate_arithmetic


@pytest.mark.parametrize("article_count", [0, 5, 1500])
def test_cpu_and_gpu_indexes_return_same_articles(article_count):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.normal(size=(count, 8)).astype(np.float32) for count in (article_count, 130))
    index_arguments = np.arange(article_count) * 3, vectors, rng.normal(size=article_count).astype(np.float32)
    cpu_articles, gpu_articles = (
        kernels.get_sorted_articles(index_class(*index_arguments).search(queries, 20))
        for index_class in (CpuIndex, GpuIndex)
    )
    assert (cpu_articles == gpu_articles).all()


@pytest.mark.skipif(bool(GPU) or not tf.test.is_built_with_cuda(), reason="needs the CUDA build, without a GPU")
def test_missing_gpu_error_includes_tensorflow_messages():
    with pytest.raises(UserError, match=r"(?s)sees no GPU.*\n  tensorflow: .*(cuInit|libcud)"):
        run_cli("gpu-check")


def test_parse_gpu_messages_returns_only_distinct_gpu_errors():
    messages = [
        "oneDNN custom operations are on.",
        "Successfully opened dynamic library libcudart.so.12",
        *["Could not load dynamic library 'libcusolver.so.11'; dlerror: no such file"] * 2,
        "Cannot dlopen some GPU libraries.",
    ]
    assert (
        parse_gpu_messages("".join(f"I0000 00:00:17.5   96 dso_loader.cc:73] {message}\n" for message in messages))
        == messages[3:]
    )


def test_validate_arithmetic_accepts_float32_and_rejects_tf32_and_failing_convolution(monkeypatch):
    assert not tf.config.experimental.tensor_float_32_execution_enabled()
    validate_arithmetic("CPU")
    convolve = keras.ops.conv
    dtypes = iter(["float16", "float32"])  # of the checked device, and then of the reference

    def convolve_in_float16(images, kernel, **options):
        return convolve(tf.cast(tf.cast(images, next(dtypes)), "float32"), kernel, **options)

    def raise_cudnn_error(*_, **__):
        raise tf.errors.UnimplementedError(None, None, "DNN library is not found.")

    for faulty_convolution, message in (
        (convolve_in_float16, "convolution on the CPU has a relative error"),
        (raise_cudnn_error, "DNN library"),
    ):
        monkeypatch.setattr(keras.ops, "conv", faulty_convolution)
        with pytest.raises(UserError, match=message):
            validate_arithmetic("CPU")


@pytest.mark.slow
def test_mixed_precision_trains_like_float32(small_input, tmp_path, quick_compile):
    overrides = ["without=item2vec,ease", *QUICK_NETWORK, "transformer.list_layers=1", "list_size=30", "max_periods=2"]
    mixed_trial, float32_trial = (
        run_trial(
            small_input,
            tmp_path / precision,
            on_gpu=False,
            overrides=[*overrides, f"transformer.precision={precision}"],
        )
        for precision in ("mixed_bfloat16", "float32")
    )
    assert mixed_trial.loss != float32_trial.loss
    assert 0 < mixed_trial.seconds_by_stage["fit transformer"] < mixed_trial.seconds_by_stage["total"]
    validate_agreement(mixed_trial, float32_trial)
    with pytest.raises(UserError, match="loss"):
        validate_agreement(replace(mixed_trial, loss=float("nan")), float32_trial)
