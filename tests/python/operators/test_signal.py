"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest
from onnx import TensorProto

from harness import PROVIDER_ERRORS, Const, Graph, assert_matches_cpu, normal


def as_complex(x):
    return x[..., 0].astype(np.complex128) + (1j * x[..., 1].astype(np.float64) if x.shape[-1] == 2 else 0)


def as_parts(z, dtype=np.float32):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1).astype(dtype)


@pytest.mark.parametrize(
    ("transform", "shape", "length", "axis", "dtype"),
    [
        (np.fft.fft, (2, 512, 2), None, 1, np.float32),
        (np.fft.fft, (1, 3, 1), None, 0, np.float32),
        (np.fft.fft, (17 * 19, 2), None, 0, np.float64),
        (np.fft.ifft, (30, 2, 1, 1, 1, 1, 3, 2), 40, 0, np.float32),
        (np.fft.rfft, (5, 70, 1), 67, 1, np.float16),
        (np.fft.irfft, (3, 17, 2), None, 1, np.float64),
        (np.fft.irfft, (4, 2, 2), 11, 0, np.float32),
    ],
)
def test_dft(transform, shape, length, axis, dtype):
    x = normal(shape, dtype, scale=shape[axis] ** -0.5)
    z = as_complex(x)
    expected = as_parts(transform(z.real if transform is np.fft.rfft else z, length, axis), dtype)
    flags = {"inverse": int(transform.__name__[0] == "i"), "onesided": int("r" in transform.__name__)}
    given_length = None if length is None else Const(length)
    assert_matches_cpu("DFT", x, given_length, Const(axis - len(shape)), expect=[expected], **flags)


def test_dft_default_axes():
    assert_matches_cpu("DFT", normal((2, 4, 8, 1)), opset=17)
    assert_matches_cpu("DFT", normal((2, 4, 8, 1)), opset=20)


def test_a_long_dft_is_fast_and_accurate():
    x = normal((1, 1 << 16, 2), scale=2**-8)
    session = assert_matches_cpu("DFT", x, expect=[as_parts(np.fft.fft(as_complex(x)))])
    assert sum(dispatch["flops"] for dispatch in session.dispatches()) < 32 * x.size * 16


def test_dft_of_varying_length():
    graph = Graph(*({"x": normal((rows, n, 2))} for rows, n in ((3, 21), (4, 35), (0, 19), (2, 0), (2, 32))))
    expect = lambda x: [as_parts(np.fft.fft(as_complex(x))) if x.size else x]  # noqa: E731
    session = graph.assert_matches_cpu(graph.op("DFT", "x"), expect=expect)
    assert session.counts()["compiles"] <= 3


@pytest.mark.parametrize(("parts", "window", "length"), [(1, True, None), (2, False, 20), (1, True, 20)])
def test_stft(parts, window, length):
    def expect(x, step):
        frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), 20, 1)[:, ::step]
        return [as_parts(np.fft.fft(frames * (weights if window else 1))[..., : 11 if parts == 1 else 20])]

    weights = normal(20)
    graph = Graph(*({"x": normal((2, n, parts)), "step": np.int64(step)} for n, step in ((75, 8), (20, 3))))
    y = graph.op("STFT", "x", "step", weights if window else None, length, onesided=int(parts == 1))
    assert graph.assert_matches_cpu(y, expect=expect).counts()["compiles"] == 1


def test_windows():
    graph = Graph(*({"size": np.int32(size)} for size in (10, 401, 0)))
    cases = ("Hann", 1, TensorProto.FLOAT), ("Hamming", 0, TensorProto.FLOAT), ("Blackman", 1, TensorProto.FLOAT)
    outputs = [graph.op(f"{name}Window", "size", periodic=p, output_datatype=t) for name, p, t in cases]
    assert graph.assert_matches_cpu(*outputs).counts()["compiles"] == 1


def test_window_in_float64():
    """The CPU provider's pi has only float32's digits."""
    assert_matches_cpu("BlackmanWindow", 33, periodic=0, output_datatype=TensorProto.DOUBLE, expect=[np.blackman(33)])


def test_window_of_integers():
    assert_matches_cpu("HannWindow", 4, output_datatype=TensorProto.INT8, expect=[np.int8([0, 0, 1, 0])])


@pytest.mark.parametrize(
    ("inputs", "datatype"), [((8, 16, 8192, 0.0, 4096.0), "INT32"), ((160, 512, 16000, 20.0, 7600.0), "FLOAT")]
)
def test_mel_weight_matrix(inputs, datatype):
    assert_matches_cpu("MelWeightMatrix", *inputs, output_datatype=getattr(TensorProto, datatype))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", (np.ones((1, 4, 3), np.float32),), "last axis"),
        ("DFT", (np.ones((1, 4, 1), np.float32), 0), "dft_length"),
        ("DFT", (np.ones((1, 4, 1), np.float32), None, -1), "last axis"),
        ("STFT", (np.ones((1, 4, 1), np.float32), 0, None, 2), "frame_step"),
        ("STFT", (np.ones((1, 4, 1), np.float32), 1, None, 5), "longer than the signal"),
        ("HannWindow", (-1,), "negative"),
        ("MelWeightMatrix", (8, 16, 8000, 0.0, 9000.0), "outside the spectrum"),
    ],
)
def test_bad_inputs(op, inputs, message):
    with pytest.raises(PROVIDER_ERRORS, match=message):
        assert_matches_cpu(op, *inputs, expect=[])
