"""The training loop and the optimizer. These tests use only the backend-independent Keras API."""

from itertools import islice, repeat

import keras
import numpy as np
import pytest
from keras import ops

from hmrec.errors import UserError
from hmrec.nn.schedule import compute_learning_rate
from hmrec.nn.training import Trainer

INITIAL_EMBEDDINGS = np.array([[1.0], [2.0], [3.0]], np.float32)
BATCH = {"indices": np.array([0, 0, 1, 0])}, np.array([5.0, -1.0, 0.0, 2.0], np.float32)


class EmbeddingModel(keras.Layer):
    """An embedding table with one weight that gets no gradient."""

    def __init__(self):
        super().__init__()
        self.embeddings = self.add_weight((3, 1), keras.initializers.Constant(INITIAL_EMBEDDINGS))
        self.unused = self.add_weight((1,), "ones")
        self.built = True
        self.trace_count = 0

    def compute_error(self, inputs, targets):
        self.trace_count += 1
        predictions = ops.reshape(ops.take(self.embeddings, inputs["indices"], axis=0), (int(targets.shape[0]),))
        return ops.sum((predictions - targets) ** 2)


@pytest.mark.parametrize("xla", [False, True])
def test_steps_match_clipped_adamw_with_repeated_indices_and_unused_weights(xla):
    model = EmbeddingModel()
    losses = list(Trainer(model, model.compute_error, 0.1, xla).train(repeat(BATCH, 6), 6, 0.3))

    weights = np.append(INITIAL_EMBEDDINGS, 1.0)
    indices = BATCH[0]["indices"]
    momentum = velocity = 0.0
    for step, rate in enumerate(0.3 * compute_learning_rate(6), start=1):
        errors = weights[indices] - BATCH[1]
        assert losses[step - 1] == pytest.approx((errors**2).sum(), rel=1e-4)
        gradient = np.bincount(indices, 2 * errors, minlength=4)
        gradient /= max(np.linalg.norm(gradient), 1)
        momentum = 0.9 * momentum + 0.1 * gradient
        velocity = 0.99 * velocity + 0.01 * gradient**2
        adam_update = momentum / (1 - 0.9**step) / (np.sqrt(velocity / (1 - 0.99**step)) + 1e-9)
        weights -= rate * (0.1 * weights + adam_update)
    np.testing.assert_allclose(np.append(*model.get_weights()), weights, rtol=1e-4)


def test_muon_orthogonalizes_hidden_kernel_update_and_uses_adamw_for_narrow_kernel():
    layers = keras.layers.Dense(16, use_bias=False), keras.layers.Dense(15, use_bias=False)
    network = keras.Sequential([keras.Input((16,)), *layers])
    hidden_kernel, narrow_kernel = (layer.kernel for layer in layers)
    network.set_weights([np.zeros(hidden_kernel.shape), np.zeros(narrow_kernel.shape)])
    gradient = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16)))[0] * np.geomspace(1, 0.03, 16)

    def compute_loss(coefficients):
        return ops.sum(hidden_kernel * coefficients) + ops.sum(narrow_kernel * coefficients[:, :15])

    trainer = Trainer(network, compute_loss, 0.0, xla=False, use_muon=True)
    list(trainer.train(iter([(gradient.astype(np.float32),)]), 1, 1.0))
    hidden_update, narrow_update = (weights / compute_learning_rate(1) for weights in network.get_weights())
    np.testing.assert_allclose(np.linalg.svd(hidden_update, compute_uv=False), 0.4 * 16**0.5, rtol=0.35)
    np.testing.assert_allclose(narrow_update, -np.sign(gradient[:, :15]), atol=0.05)


def test_second_training_reproduces_losses_without_recompiling():
    model = EmbeddingModel()
    trainer = Trainer(model, model.compute_error, 0.1, xla=True)
    initial_weights = model.get_weights()
    batches = [BATCH, ({"indices": BATCH[0]["indices"][:2]}, BATCH[1][:2])] * 3
    first_losses = list(trainer.train(iter(batches), 6, 0.3))
    trace_count = model.trace_count
    model.set_weights(initial_weights)
    assert list(trainer.train(iter(batches), 6, 0.3)) == first_losses
    assert (trainer.compilation_count, model.trace_count) == (2, trace_count)


def test_weights_are_readable_between_steps():
    model = EmbeddingModel()
    losses = Trainer(model, model.compute_error, 0.0, xla=False).train(repeat(BATCH, 6), 6, 0.3)
    list(islice(losses, 3))
    assert float(model.compute_error(*BATCH)) == pytest.approx(next(losses))


def test_non_finite_loss_raises_user_error():
    model = EmbeddingModel()
    batches = iter([BATCH, (BATCH[0], BATCH[1] * np.nan)])
    with pytest.raises(UserError, match=r"is nan with learning_rate=0\.1: it is no longer finite\. Lower the rate\."):
        list(Trainer(model, model.compute_error, 0.0, xla=False).train(batches, 2, 0.1, "Lower the rate."))
