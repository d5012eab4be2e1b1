"""Convolution and pooling through torch.compile, against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import kernelc
import kernelc.torch


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(function, dynamic=False):
    options = {"strict": True, "backend": "cpu"}
    return torch.compile(function, backend="kernelc", fullgraph=True, dynamic=dynamic, options=options)


def steps_of(function, *arguments):
    with kernelc.record() as reports:
        return function(*arguments), [step["op"] for report in reports for step in report["steps"]]


@pytest.mark.parametrize("dynamic", [False, True])
def test_convolutions(dynamic):
    def convolve(x, w, bias):
        return (
            F.conv2d(x, w, bias, stride=(2, 1), padding=2, dilation=(1, 2), groups=2),
            F.conv2d(x[0], w.repeat(1, 2, 1, 1), padding="same"),
            F.conv_transpose2d(x, w, bias[:4], stride=(3, 2), padding=1, output_padding=(2, 0)),
            F.conv1d(x[:, :4, 0], w[..., 0], bias),
            F.conv_transpose3d(x[:, :, None], w[..., None], stride=2, groups=4),
        )

    arguments = torch.randn(2, 8, 9, 11), torch.randn(8, 4, 3, 5), torch.randn(8)
    assert_close(compiled(convolve, dynamic)(*arguments), convolve(*arguments), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
def test_pooling_with_ties_and_nan(dynamic):
    def pool(x):
        return (
            F.max_pool2d(x, 3, 2, 1, dilation=(1, 2), ceil_mode=True, return_indices=True),
            F.max_pool3d(x, 2, return_indices=True),
            F.max_pool1d(x[0], 3),
            F.max_pool2d(x.nan_to_num().long(), 2),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x[0], 3, 2, 1, count_include_pad=False),
            F.avg_pool3d(x, 2, divisor_override=3),
            F.adaptive_avg_pool2d(x, (4, 5)),
            F.adaptive_avg_pool2d(x, (3, 2)),
            F.adaptive_avg_pool3d(x, 1),
            F.adaptive_max_pool2d(x, (4, 13), return_indices=True),
        )

    x = torch.randint(-2, 3, (2, 3, 9, 10)).float()
    x[0, 0, 2, 3:5] = torch.nan
    assert_close(compiled(pool, dynamic)(x), pool(x), equal_nan=True)


class Residual(nn.Sequential):
    def forward(self, x):
        return torch.relu(x + super().forward(x))


def test_norms_residuals_and_activations_join_the_convolutions():
    def layer(channels, filters, taps):
        norm = nn.BatchNorm2d(filters)
        norm.running_mean.normal_()
        return nn.Conv2d(channels, filters, taps, padding=taps // 2), norm

    block = Residual(*layer(48, 32, 1), nn.SiLU(), *layer(32, 32, 3), nn.ReLU(), *layer(32, 48, 1))
    model = nn.Sequential(*layer(3, 48, 7), nn.ReLU(), nn.MaxPool2d(2), block, nn.Conv2d(48, 8, 3)).eval()
    ours = compiled(model, dynamic=True)
    ours(torch.randn(2, 3, 16, 20))
    x = torch.randn(3, 3, 15, 18)
    with torch.compiler.set_stance("fail_on_recompile"):
        got, steps = steps_of(ours, x)
    assert_close(got, model(x))
    # Each norm's scale and shift are worked out once for each channel.
    assert [step for step in steps if step != "elementwise"] == ["conv", "pool", "conv", "conv", "conv", "conv"]
    assert steps.count("elementwise") == 4
