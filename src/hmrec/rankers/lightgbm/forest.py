"""Vectorized prediction with the trees of a fitted booster, stored as flat arrays.

LightGBM traverses a tree one row at a time, with a branch misprediction at most nodes. The scores are identical.
"""

from typing import Any

import numpy as np

from hmrec.arrays import Array
from hmrec.kernels import jit

_ROWS_PER_CHUNK = 1024
_NODE_DTYPE = np.dtype(
    [
        ("column", "i4"),  # -1 for a leaf
        ("right_child", "i4"),  # the left child is the next node
        ("category_set", "i4"),  # a row of `Forest.category_goes_left`, or -1 for a numeric split
        ("threshold", "f4"),
        ("nan_goes_left", "?"),
    ]
)


class Forest:
    """The trees of a `lightgbm.Booster`, with their nodes in preorder."""

    def __init__(self, booster: Any) -> None:
        self._dumped_nodes: list[dict[str, Any]] = []
        self._right_children: list[int] = []
        roots = [self._append_subtree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
        self.tree_offsets = np.array([*roots, len(self._dumped_nodes)], dtype=np.int32)
        self.leaf_values = np.array([node.get("leaf_value", 0.0) for node in self._dumped_nodes], dtype=np.float64)
        self.nodes = np.zeros(len(self._dumped_nodes), dtype=_NODE_DTYPE)
        self.nodes["right_child"] = self._right_children
        self.nodes["category_set"] = -1

        category_sets: list[list[int]] = []
        for node, dumped_node in zip(self.nodes, self._dumped_nodes, strict=True):
            node["column"] = dumped_node.get("split_feature", -1)
            if dumped_node.get("decision_type") == "==":
                node["category_set"] = len(category_sets)
                category_sets.append([int(code) for code in str(dumped_node["threshold"]).split("||")])
            elif "threshold" in dumped_node:
                node["threshold"] = _round_down_to_float32(dumped_node["threshold"])
                if dumped_node["missing_type"] == "NaN":
                    node["nan_goes_left"] = dumped_node["default_left"]
                else:  # LightGBM treats NaN as 0 in a column that had none in training
                    node["nan_goes_left"] = dumped_node["threshold"] >= 0

        max_code = max(map(max, category_sets), default=0)
        # The last column represents all codes above `max_code`.
        self.category_goes_left = np.zeros((len(category_sets), max_code + 2), dtype=bool)
        for goes_left, codes in zip(self.category_goes_left, category_sets, strict=True):
            goes_left[codes] = True

    def __call__(self, columns: Array) -> Array:
        """Return the raw scores [rows] for the float32 matrix `columns` [columns, rows]."""
        return _sum_leaf_values(self.tree_offsets, self.nodes, self.category_goes_left, self.leaf_values, columns)

    def _append_subtree(self, dumped_node: dict[str, Any]) -> int:
        """Append `dumped_node` and its descendants in preorder, and return its index."""
        index = len(self._dumped_nodes)
        self._dumped_nodes.append(dumped_node)
        self._right_children.append(-1)
        if "left_child" in dumped_node:
            self._append_subtree(dumped_node["left_child"])
            self._right_children[index] = self._append_subtree(dumped_node["right_child"])
        return index


def _round_down_to_float32(threshold: float) -> np.float32:
    """Return the float32 that splits float32 values as the float64 `threshold` does. LightGBM writes inf as 1e300."""
    with np.errstate(over="ignore"):
        nearest = np.float32(threshold)
    return np.nextafter(nearest, np.float32(-np.inf)) if threshold < float(nearest) < np.inf else nearest


@jit
def _advance_node(current: Any, parent: Any, child: Any) -> Any:
    """Return `child if current == parent else current`, for `child > parent`.

    The conditional expression would compile to a masked store, which is slow without AVX-512.
    """
    return max(current, np.int32(-np.int32(current == parent) & child))


@jit
def _sum_leaf_values(
    tree_offsets: Array, nodes: Array, category_goes_left: Array, leaf_values: Array, columns: Array
) -> Array:
    """Return the sum [rows] of all trees' outputs for `columns` [columns, rows].

    Tree i is `nodes[tree_offsets[i] : tree_offsets[i + 1]]`. Each split is evaluated for a whole chunk of rows, without
    branches.
    """
    scores = np.zeros(columns.shape[1])
    for start in range(0, len(scores), _ROWS_PER_CHUNK):
        chunk_scores = scores[start : start + _ROWS_PER_CHUNK]
        row_nodes = np.empty(len(chunk_scores), dtype=np.int32)  # the current node index of each row
        goes_left = np.empty(len(chunk_scores), dtype=np.bool_)
        for tree in range(len(tree_offsets) - 1):
            row_nodes[:] = tree_offsets[tree]
            for node_index in range(tree_offsets[tree], tree_offsets[tree + 1]):
                node = nodes[node_index]
                if node.column < 0:
                    continue
                values = columns[node.column, start : start + _ROWS_PER_CHUNK]
                threshold = node.threshold
                parent, left, right = np.int32(node_index), np.int32(node_index + 1), node.right_child
                if node.category_set >= 0:
                    code_goes_left = category_goes_left[node.category_set]
                    last_code = np.int32(category_goes_left.shape[1] - 1)
                    for row in range(len(row_nodes)):  # a separate loop, or the lookup would compile to a branch
                        goes_left[row] = code_goes_left[np.uint32(min(np.int32(values[row]), last_code))]
                    for row in range(len(row_nodes)):
                        row_nodes[row] = _advance_node(row_nodes[row], parent, left if goes_left[row] else right)
                elif node.nan_goes_left:
                    for row in range(len(row_nodes)):
                        child = right if values[row] > threshold else left
                        row_nodes[row] = _advance_node(row_nodes[row], parent, child)
                else:
                    for row in range(len(row_nodes)):
                        child = left if values[row] <= threshold else right
                        row_nodes[row] = _advance_node(row_nodes[row], parent, child)
            for row in range(len(row_nodes)):
                chunk_scores[row] += leaf_values[np.uint32(row_nodes[row])]
    return scores
