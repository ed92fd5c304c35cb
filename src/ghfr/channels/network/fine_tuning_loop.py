"""The training loop that moves each probe's embedding toward its subject's photos. Only this module needs PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ghfr.backbones.base import TunableBackbone
from ghfr.channels.network.channel import NetworkChannel
from ghfr.channels.network.fine_tuning_dataset import TRAINING_BATCH_SIZE, FineTuningDataset, augment_image
from ghfr.runtime.array_types import Float16Array, Float32Array, Int64Array
from ghfr.runtime.codes import ErrorCode
from ghfr.runtime.errors import GhfrError
from ghfr.runtime.parallel import parallel_map
from ghfr.runtime.progress import track_progress

LEARNING_RATE = 0.007
CROSS_ENTROPY_WEIGHT = 0.1  # relative to 1 for the mated cosine similarity
LOGIT_SCALE = 16
_WARMUP_STEPS = 20
_CALIBRATION_PROBE_COUNT = 48  # probes on which each layer's statistics are measured
_CORRELATION_SHRINKAGE = 0.1
_CPU_SHARD_SIZE = 4  # probes on one core; the activations of more would not fit in its cache


class TrainableBackbone:
    """A differentiable PyTorch copy of the computation from pixels to the channel's embedding.

    Attributes:
        pretrained_parameters: Each convolution's weights and then its bias. No other parameter is trained.
    """

    def __init__(self, backbone: TunableBackbone, channel: NetworkChannel, device: torch.device) -> None:
        self.to_tensor = partial(torch.tensor, device=device)
        self._backbone = backbone
        self._layers, head_weights, head_bias = backbone.load_pretrained_weights()
        self.pretrained_parameters = [
            self.to_tensor(parameter) for layer in self._layers for parameter in (layer.weights, layer.bias)
        ]
        self._prelu_slopes = [self.to_tensor(layer.prelu_slopes) for layer in self._layers]
        self._head_weights = self.to_tensor(head_weights.reshape(-1, backbone.embedding_size))
        self._head_bias = self.to_tensor(head_bias)
        self._photo_mean = self.to_tensor(channel.embedding_means[0].sum(axis=0))
        self._metric = self.to_tensor(channel.metric)

    def forward(
        self,
        images: Sequence[Float32Array],
        parameters: Sequence[Tensor],
        layer_hook: Callable[[Tensor, Tensor], None] | None = None,
    ) -> Tensor:
        """Compute unit embeddings.

        Args:
            images: Grayscale inputs, each (input_size, input_size) with intensities from 0 to 255.
            parameters: The values to use for `pretrained_parameters`.
            layer_hook: Called with each convolution's input and output.

        Returns:
            (images, embedding_size) float32.
        """
        inputs = np.array([*map(self._backbone.normalize_input, images)]).repeat(3, axis=3)
        activations = self.to_tensor(inputs).permute(0, 3, 1, 2)
        layers = zip(self._layers, parameters[::2], parameters[1::2], self._prelu_slopes, strict=True)
        for layer, weights, bias, slopes in layers:
            outputs = functional.conv2d(activations, weights, bias, layer.stride, layer.padding, groups=layer.groups)
            if layer_hook:
                layer_hook(activations, outputs)
            # PReLU as a product. PyTorch's own is not vectorized on a CPU, and would take half of the total time.
            is_positive = torch.gt(outputs.detach(), 0, out=torch.empty_like(outputs))
            activations = outputs.mul_(is_positive.lerp_(slopes.new_ones(()), slopes))
        flattened = activations.permute(0, 2, 3, 1).flatten(1)
        embeddings = functional.normalize(flattened @ self._head_weights + self._head_bias)
        return functional.normalize((embeddings - self._photo_mean) @ self._metric)


class WhitenedDelta:
    """A trainable update of one convolution, parameterized for whitened inputs and unit-variance outputs.

    With batch normalization folded in, the weights' scales differ widely. In this parameterization one learning rate
    suits all layers, and the loss falls several times as fast.

    Attributes:
        parameters: The whitened weight and bias updates, which start at zero.
    """

    def __init__(self, weights: Tensor, inputs: Tensor, outputs: Tensor) -> None:
        samples = inputs.permute(0, 2, 3, 1).flatten(0, 2)
        input_stds = samples.std(dim=0)
        input_stds += 0.05 * input_stds.mean() + 1e-6  # an input plane may be constant
        self._input_means, self._output_stds = samples.mean(dim=0), outputs.std(dim=(0, 2, 3))
        self._input_scales = 1 / (input_stds * weights[0].numel() ** 0.5)
        self._whitening = None
        if weights.shape[-1] == 1:
            eigenvalues, eigenvectors = torch.linalg.eigh(torch.cov((samples / input_stds).T).cpu())
            whitening = eigenvectors * (eigenvalues + _CORRELATION_SHRINKAGE) ** -0.5 @ eigenvectors.T
            self._whitening = whitening.to(weights.device)
        self.parameters = [weights.new_zeros(shape, requires_grad=True) for shape in (weights.shape, len(weights))]

    def compute_deltas(self) -> tuple[Tensor, Tensor]:
        """Return the updates of the weights and of the bias, in the convolution's own coordinates."""
        weights, bias = self.parameters
        if self._whitening is not None:
            weights = (weights.flatten(1) @ self._whitening).reshape(weights.shape)
        input_shape = (-1, weights.shape[1], 1, 1)  # in a depthwise convolution, each output has a separate input
        weights = weights * self._input_scales.reshape(input_shape) * self._output_stds.reshape(-1, 1, 1, 1)
        mean_response = (weights * self._input_means.reshape(input_shape)).sum(dim=(1, 2, 3))
        return weights, bias * self._output_stds - mean_response


def flatten_deltas(deltas: Sequence[Tensor]) -> Float16Array:
    """Concatenate `deltas` into the float16 vector that `TunableBackbone.with_weight_delta` takes."""
    return np.asarray(torch.cat([delta.detach().flatten() for delta in deltas]).half().cpu().numpy())


def train_backbone(
    backbone: TunableBackbone, dataset: FineTuningDataset, channel: NetworkChannel, step_count: int, seed: int
) -> TunableBackbone:
    """Return `backbone` after `step_count` Adam steps on `dataset`, under the metric of `channel`.

    On a CPU each shard of a batch runs on one thread, so the result depends on `seed` but not on the core count.

    Raises:
        GhfrError: Training diverged.
    """
    gpu = torch.accelerator.current_accelerator(check_available=True)
    rng, probe_count = np.random.default_rng([seed, 2]), len(dataset.probe_images)
    epoch_count = step_count * TRAINING_BATCH_SIZE // probe_count + 1
    probe_order = np.concatenate([rng.permutation(probe_count) for _ in range(epoch_count)])
    network, layer_deltas = TrainableBackbone(backbone, channel, gpu or torch.device("cpu")), list[WhitenedDelta]()
    pretrained, targets = network.pretrained_parameters, network.to_tensor(dataset.target_embeddings)

    def load_images(sample_indices: Int64Array) -> list[Float32Array]:
        return [
            augment_image(dataset.probe_images[probe_order[i]], np.random.default_rng([seed, 3, i]))
            for i in sample_indices
        ]

    def calibrate_layer(inputs: Tensor, outputs: Tensor) -> None:
        layer_deltas.append(WhitenedDelta(pretrained[2 * len(layer_deltas)], inputs, outputs))

    def compute_deltas() -> list[Tensor]:
        return [delta for layer in layer_deltas for delta in layer.compute_deltas()]

    def compute_gradients(parameters: list[Tensor], sample_indices: Int64Array) -> tuple[Tensor, ...]:
        labels = network.to_tensor(dataset.subject_indices[probe_order[sample_indices]])
        with _use_single_thread():
            cosines = network.forward(load_images(sample_indices), parameters) @ targets.T
            loss = CROSS_ENTROPY_WEIGHT * functional.cross_entropy(LOGIT_SCALE * cosines, labels, reduction="sum")
            return torch.autograd.grad(loss - cosines.gather(1, labels[:, None]).sum(), parameters)

    def get_rate_factor(step: int) -> float:
        return min((step + 1) / _WARMUP_STEPS, 1) * (1 - step / step_count)

    with _use_single_thread():
        calibration_images = load_images(np.arange(min(_CALIBRATION_PROBE_COUNT, len(probe_order))))
        network.forward(calibration_images, pretrained, calibrate_layer)
        trainable = [parameter for layer in layer_deltas for parameter in layer.parameters]
        optimizer = torch.optim.Adam(trainable, LEARNING_RATE, betas=(0.9, 0.99))
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, get_rate_factor)
        description = f"Tuning on the {'GPU' if gpu else 'CPU'}"
        for (step,) in track_progress(description, ([i] for i in range(step_count)), step_count):
            deltas = compute_deltas()
            parameters = [
                (base + delta.detach()).requires_grad_() for base, delta in zip(pretrained, deltas, strict=True)
            ]
            sample_indices = np.arange(step * TRAINING_BATCH_SIZE, (step + 1) * TRAINING_BATCH_SIZE)
            shards = sample_indices.reshape(-1, TRAINING_BATCH_SIZE if gpu else _CPU_SHARD_SIZE)
            gradients_by_parameter = zip(
                *parallel_map(partial(compute_gradients, parameters), list(shards)), strict=True
            )
            optimizer.zero_grad()
            torch.autograd.backward(deltas, [sum(others, first) for first, *others in gradients_by_parameter])
            optimizer.step()
            scheduler.step()
        weight_delta = flatten_deltas(compute_deltas())
    if not np.isfinite(weight_delta).all():
        message = f"Fine-tuning produced non-finite float16 weights (seed={seed}, steps={step_count})."
        raise GhfrError(f"{message} Try another `seed`.", code=ErrorCode.REFUSED)
    return backbone.with_weight_delta(weight_delta)


@contextmanager
def _use_single_thread() -> Iterator[None]:
    """Limit PyTorch to one thread, and enable gradients even if the calling program has disabled them."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(thread_count)
