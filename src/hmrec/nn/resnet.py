"""ResNet (He et al., 2016), built from a state dict with the parameter names of timm and torchvision."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from keras import layers, ops

from hmrec.arrays import Array
from hmrec.nn.losses import Tensor

StateDict = Mapping[str, Array]
_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], dtype=np.float32)
_IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225], dtype=np.float32)
_BATCH_NORM_PARAMETERS = ("weight", "bias", "running_mean", "running_var")
_STAGE_STRIDES = (1, 2, 2, 2)  # of the first block of each stage


class Convolution(layers.Layer):
    """A convolution with `stride` and a batch normalization, loaded from the two prefixes of `state_dict`."""

    def __init__(self, state_dict: StateDict, conv_prefix: str, norm_prefix: str, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.state_keys = (f"{conv_prefix}.weight", *(f"{norm_prefix}.{name}" for name in _BATCH_NORM_PARAMETERS))
        self.stride = stride
        kernel, *norm_weights = (np.asarray(state_dict[key], dtype=np.float32) for key in self.state_keys)
        kernel = kernel.transpose(2, 3, 1, 0)  # PyTorch's [out, in, H, W] -> Keras's [H, W, in, out]
        self.kernel = self.add_weight(kernel.shape, "zeros", name="kernel")
        self.norm = layers.BatchNormalization(momentum=0.9, epsilon=1e-5)
        self.norm.build((None, None, None, kernel.shape[-1]))
        self.set_weights([kernel, *norm_weights])
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Map `images` [batch, H, W, in] to [batch, H / stride, W / stride, out]."""
        padding = "same"
        if self.stride > 1:
            images = _pad_symmetrically(images, self.kernel.shape[0] // 2)
            padding = "valid"
        norm = self.norm
        if training and self.trainable:
            return norm(ops.conv(images, self.kernel, self.stride, padding), training=True)
        # Merging the normalization into the kernel saves a pass over the activations.
        scale = norm.gamma * ops.rsqrt(norm.moving_variance + norm.epsilon)
        return ops.conv(images, self.kernel * scale, self.stride, padding) + (norm.beta - norm.moving_mean * scale)

    def get_state_dict(self) -> dict[str, Array]:
        """Return the current weights, with PyTorch's names and axis order."""
        kernel, *norm_weights = self.get_weights()
        weights = [np.ascontiguousarray(kernel.transpose(3, 2, 0, 1)), *norm_weights]
        return dict(zip(self.state_keys, weights, strict=True))


class Residual(layers.Layer):
    """A residual block with `stride`, loaded from `prefix` of `state_dict`: 2 convolutions, or a bottleneck of 3."""

    def __init__(self, state_dict: StateDict, prefix: str, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        is_bottleneck = f"{prefix}.conv3.weight" in state_dict
        strides = (1, stride, 1) if is_bottleneck else (stride, 1)
        self.branch = [
            Convolution(state_dict, f"{prefix}.conv{index}", f"{prefix}.bn{index}", conv_stride)
            for index, conv_stride in enumerate(strides, start=1)
        ]
        self.shortcut = None
        if f"{prefix}.downsample.0.weight" in state_dict:
            self.shortcut = Convolution(state_dict, f"{prefix}.downsample.0", f"{prefix}.downsample.1", stride)
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        """Map `images` [batch, H, W, in] to [batch, H / stride, W / stride, out]."""
        residual = self.branch[0](images, training=training)
        for convolution in self.branch[1:]:
            residual = convolution(ops.relu(residual), training=training)
        return ops.relu(residual + (self.shortcut(images, training=training) if self.shortcut else images))


class ResNet(layers.Layer):
    """An image encoder with the architecture and the weights of `state_dict`.

    Its output includes the early stages, because they encode color and texture, to which the last is invariant.

    Attributes:
        widths: The channel counts of the stem and of each stage.
        width: Their sum, which is the output dimension.
    """

    def __init__(self, state_dict: StateDict, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stem = Convolution(state_dict, "conv1", "bn1", stride=2)
        self.stages = [
            _create_stage(state_dict, f"layer{index}", stride) for index, stride in enumerate(_STAGE_STRIDES, start=1)
        ]
        output_layers = [self.stem, *(stage[-1].branch[-1] for stage in self.stages)]
        self.widths = [convolution.kernel.shape[-1] for convolution in output_layers]
        self.width = sum(self.widths)
        self.built = True

    def call(self, photos: Tensor, training: bool = False) -> Tensor:
        """Return the concatenated spatial means [batch, width] of the feature maps of `photos`."""
        feature_maps = self.compute_feature_maps(photos, training)
        return ops.concatenate([ops.mean(feature_map, axis=(1, 2)) for feature_map in feature_maps], axis=1)

    def compute_feature_maps(self, photos: Tensor, training: bool = False) -> list[Tensor]:
        """Return the feature maps of the stem and of each stage for `photos` [batch, H, W, 3], RGB from 0 to 255.

        Map i is [batch, H / stride, W / stride, widths[i]], at the strides 4, 4, 8, 16 and 32.
        """
        activations = (ops.cast(photos, "float32") - _IMAGENET_MEAN) / _IMAGENET_STD
        activations = ops.relu(self.stem(activations, training=training))
        activations = ops.max_pool(_pad_symmetrically(activations, 1), pool_size=3, strides=2)
        feature_maps = [activations]
        for stage in self.stages:
            for block in stage:
                activations = block(activations, training=training)
            feature_maps.append(activations)
        return feature_maps

    def freeze(self, stage_count: int) -> None:
        """Exclude the stem and the first `stage_count` stages from training."""
        self.stem.trainable = False
        for block in chain(*self.stages[:stage_count]):
            block.trainable = False

    def get_state_dict(self) -> dict[str, Array]:
        """Return the current weights as a state dict that the constructor accepts."""
        state_dict = self.stem.get_state_dict()
        for block in chain(*self.stages):
            for convolution in (*block.branch, block.shortcut):
                if convolution:
                    state_dict |= convolution.get_state_dict()
        return state_dict


def _create_stage(state_dict: StateDict, prefix: str, stride: int) -> list[Residual]:
    """Return the blocks that `state_dict` has under `prefix`. Only the first one applies `stride`."""
    blocks = [Residual(state_dict, f"{prefix}.0", stride)]
    while f"{prefix}.{len(blocks)}.conv1.weight" in state_dict:
        blocks.append(Residual(state_dict, f"{prefix}.{len(blocks)}", stride=1))
    return blocks


def _pad_symmetrically(images: Tensor, padding: int) -> Tensor:
    """Add `padding` zeros on all four sides of `images`, as PyTorch does.

    With a stride, Keras's "same" pads mostly the bottom and the right, which would shift the output.
    """
    return ops.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)]) if padding else images
