"""The tagger: saving, loading and inference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from hmrec.arrays import Array
from hmrec.content.backbone import create_photo_predictor, load_resnet
from hmrec.content.tagger.network import TaggerNetwork
from hmrec.content.weights import BACKBONE_FILE, HEAD_FILE, read_weights, write_weights

_CONFIDENCE_DECIMALS = 4


@dataclass(frozen=True)
class Tagger:
    """Predicts an article's attributes from its photo."""

    class_names: dict[str, list[str]]  # by attribute, starting with the group and the type
    group_type_pairs: list[list[int]]  # the valid pairs [group index, type index]
    network: TaggerNetwork

    @classmethod
    def from_backbone(
        cls, backbone_path: Path, class_names: dict[str, list[str]], group_type_pairs: list[list[int]]
    ) -> Self:
        """Create a tagger with the ResNet weights at `backbone_path` and untrained heads for `class_names`."""
        class_counts = [len(names) for names in class_names.values()]
        is_valid_pair = np.zeros(class_counts[:2], dtype=bool)
        group_indices, type_indices = np.transpose(group_type_pairs)
        is_valid_pair[group_indices, type_indices] = True
        network = TaggerNetwork(load_resnet(backbone_path), class_counts, is_valid_pair)
        return cls(class_names, group_type_pairs, network)

    @classmethod
    def load(cls, model_directory: Path, report: dict[str, Any]) -> Self:
        """Return the tagger that `save` wrote to `model_directory`. `report` has the entries that `save` returned."""
        tagger = cls.from_backbone(model_directory / BACKBONE_FILE, report["classes"], report["pairs"])
        for key, values in read_weights(model_directory / HEAD_FILE).items():
            tagger.network.head_weights[key].assign(values)
        return tagger

    def save(self, model_directory: Path) -> dict[str, Any]:
        """Write the weights to `model_directory`, and return the report entries that `load` needs.

        The directory can then also serve as the pretrained backbone of any other photo model.
        """
        write_weights(model_directory / BACKBONE_FILE, self.network.backbone.get_state_dict())
        head_weights = {key: weight.numpy() for key, weight in self.network.head_weights.items()}
        write_weights(model_directory / HEAD_FILE, head_weights)
        return {"classes": self.class_names, "pairs": self.group_type_pairs}

    def predict_classes(self, paths: Sequence[Path]) -> Iterator[Array]:
        """Yield [2, attributes] for each of `paths`: class indices and probabilities, NaN for an unreadable photo."""
        predict = create_photo_predictor(self.network.predict_classes)
        return (output.reshape(2, -1) for output in predict(paths))

    def predict_tags(self, paths: Sequence[Path]) -> Iterator[dict[str, Any] | None]:
        """Yield the class names by attribute for each of `paths`, or None for an unreadable photo.

        The additional key "confidence" holds the probabilities by attribute.
        """
        for class_indices, probabilities in self.predict_classes(paths):
            if np.isnan(class_indices).any():
                yield None
                continue
            tags = {}
            confidences = {}
            for attribute, class_index, probability in zip(self.class_names, class_indices, probabilities, strict=True):
                tags[attribute] = self.class_names[attribute][int(class_index)]
                confidences[attribute] = round(float(probability), _CONFIDENCE_DECIMALS)
            yield tags | {"confidence": confidences}
