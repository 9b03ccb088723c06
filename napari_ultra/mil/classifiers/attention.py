"""Gated attention MIL (Ilse, Tomczak and Welling 2018).

The network is small enough for NumPy, whose threads the study controls; torch would take longer
to import than this takes to train.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from napari_ultra.mil.classifiers.base import StandardisedClassifier
from napari_ultra.mil.classifiers.rules import Rule
from napari_ultra.mil.classifiers.stack import Scores, Stack
from napari_ultra.mil.workers import checkpoint

_BAGS_PER_STEP = 8
_MIN_STEPS = 100


class Network(NamedTuple):
    """h = relu(x embed + embed_bias); attention = softmax((tanh(h V) sigmoid(h U)) attend)."""

    embed: np.ndarray
    embed_bias: np.ndarray
    gates: np.ndarray  # V and U, side by side
    attend: np.ndarray
    classify: np.ndarray
    classify_bias: np.ndarray


class AttentionMIL(StandardisedClassifier):
    """A bag's log odds are the attention-weighted mean of its instances' log odds.

    Attention alone marks something in every bag, negative ones included. So an instance is
    positive when its own log odds are, and it gets over half an even share of its bag's attention.
    """

    def __init__(
        self,
        width: int = 64,
        epochs: int = 30,
        learning_rate: float = 2e-3,
        weight_decay: float = 1e-3,
        random_state: int = 0,
    ) -> None:
        self.width = width
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def _fit(self, stack: Stack, labels: np.ndarray, patients: np.ndarray) -> Rule:
        rng = np.random.default_rng(self.random_state)
        network = new_network(stack.instances.shape[1], self.width, rng)
        bags = stack.split(stack.instances)
        steps_per_epoch = -(-len(bags) // _BAGS_PER_STEP)
        batches = [
            batch
            for _ in range(max(self.epochs, _MIN_STEPS // steps_per_epoch))
            for batch in np.array_split(rng.permutation(len(bags)), steps_per_epoch)
        ]
        moments = [(np.zeros_like(values), np.zeros_like(values)) for values in network]
        for step, batch in enumerate(batches, 1):
            checkpoint()
            slopes = gradients(network, Stack.of([bags[i] for i in batch]), labels[batch])
            rate = self.learning_rate * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)  # Adam
            for values, slope, (mean, square) in zip(network, slopes, moments, strict=True):
                slope += self.weight_decay * values
                mean += 0.1 * (slope - mean)
                square += 0.001 * (slope * slope - square)
                values -= rate * mean / (np.sqrt(square) + 1e-8)
        return Attention(*network)


@dataclass(frozen=True, eq=False)
class Attention(Rule):
    """A trained `Network`."""

    SHAPES: ClassVar = dict(zip(Network._fields, ("fw", "w", "wg", "w", "w", "1"), strict=True))
    embed: np.ndarray
    embed_bias: np.ndarray
    gates: np.ndarray
    attend: np.ndarray
    classify: np.ndarray
    classify_bias: np.ndarray

    def scores(self, stack: Stack, exemplars: np.ndarray) -> Scores:
        network = Network(*(getattr(self, name) for name in Network._fields))
        *_, attention, log_odds = _forward(network, stack)
        share = attention * stack.sizes[stack.bag_of]
        return Scores(stack.total(attention * log_odds), np.minimum(log_odds, share - 0.5))

    def fits(self, features: int) -> bool:
        return self.gates.shape[1] == 2 * len(self.attend) and len(self.classify_bias) == 1


def new_network(features: int, width: int, rng: np.random.Generator) -> Network:
    """Random weights for instances of `features` values, with `width` hidden units."""

    def uniform(inputs: int, *shape: int) -> np.ndarray:
        return (rng.uniform(-1, 1, shape) / np.sqrt(inputs)).astype(np.float32)

    return Network(
        embed=uniform(features, features, width),
        embed_bias=uniform(features, width),
        gates=uniform(width, width, 2 * width),
        attend=uniform(width, width),
        classify=uniform(width, width),
        classify_bias=uniform(width, 1),
    )


def gradients(network: Network, stack: Stack, labels: np.ndarray) -> Network:
    """The gradient of the bags' mean cross-entropy, by backpropagation."""
    hidden, content, gate, attention, log_odds = _forward(network, stack)
    bag_log_odds = stack.total(attention * log_odds)
    by_log_odds = ((expit(bag_log_odds) - labels) / len(labels))[stack.bag_of] * attention
    by_log_odds[np.abs(by_log_odds) < 1e-15] = 0  # Subnormal numbers are slow to multiply.
    by_energy = by_log_odds * (log_odds - bag_log_odds[stack.bag_of])
    by_gated = np.outer(by_energy, network.attend) * gate
    by_gates = np.hstack([by_gated * (1 - content * content), by_gated * content * (1 - gate)])
    by_hidden = (np.outer(by_log_odds, network.classify) + by_gates @ network.gates.T) * (
        hidden > 0
    )
    return Network(
        embed=stack.instances.T @ by_hidden,
        embed_bias=by_hidden.sum(axis=0),
        gates=hidden.T @ by_gates,
        attend=by_energy @ (content * gate),
        classify=by_log_odds @ hidden,
        classify_bias=by_log_odds.sum(keepdims=True),
    )


def _forward(network: Network, stack: Stack) -> tuple[np.ndarray, ...]:
    hidden = np.maximum(stack.instances @ network.embed + network.embed_bias, 0)
    content, gate = np.hsplit(hidden @ network.gates, 2)
    content, gate = np.tanh(content), (1 + np.tanh(gate / 2)) / 2
    energy = (content * gate) @ network.attend
    powers = np.exp(energy - stack.highest(energy)[stack.bag_of])
    attention = powers / stack.total(powers)[stack.bag_of]
    return hidden, content, gate, attention, hidden @ network.classify + network.classify_bias
