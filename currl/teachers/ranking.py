"""Kernels that keep slots in order of falling priority, with ties by slot, in O(log size) a call.

`tree` is a treap, one row a slot. Its last row stands for "no slot", and that row's LEFT is the root.
"""

import numpy as np
from numba import njit

LEFT, RIGHT, COUNT = range(3)  # COUNT is of a whole subtree


def new_tree(capacity: int) -> np.ndarray:
    tree = np.full((capacity + 1, 3), capacity, np.int32)
    tree[capacity, COUNT] = 0
    return tree


@njit
def _height(slot: int) -> int:
    """A fixed scramble of the slots, which balances the tree whatever the priorities."""
    mixed = np.int64(slot) * 0x9E3779B1 & 0xFFFFFFFF
    return (mixed ^ mixed >> 15) * 0x2C1B3C6D & 0xFFFFFFFF  # type: ignore[return-value]


@njit
def _side(priorities: np.ndarray, node: int, slot: int) -> int:
    """The side of `node` on which `slot` belongs."""
    theirs, ours = priorities[node], priorities[slot]
    return RIGHT * ((theirs > ours) | ((theirs == ours) & (node < slot)))


@njit(cache=True)
def insert(tree: np.ndarray, priorities: np.ndarray, slot: int) -> None:
    none = len(tree) - 1
    parent, side, node = none, LEFT, tree[none, LEFT]
    while node != none and _height(node) > _height(slot):
        tree[node, COUNT] += 1
        side = _side(priorities, node, slot)
        parent, node = node, tree[node, side]
    tree[parent, side], tree[slot, COUNT] = slot, tree[node, COUNT] + 1
    # The subtree that it displaces is split into the slots ahead of it and those behind.
    ahead, at = 0, node
    while at != none:
        side = _side(priorities, at, slot)
        ahead += side * (tree[tree[at, LEFT], COUNT] + 1)
        at = tree[at, side]
    behind = tree[node, COUNT] - ahead
    last_ahead, ahead_side, first_behind, behind_side = slot, LEFT, slot, RIGHT
    while node != none:
        if _side(priorities, node, slot):
            tree[last_ahead, ahead_side], tree[node, COUNT] = node, ahead
            ahead -= tree[tree[node, LEFT], COUNT] + 1
            last_ahead, ahead_side, node = node, RIGHT, tree[node, RIGHT]
        else:
            tree[first_behind, behind_side], tree[node, COUNT] = node, behind
            behind -= tree[tree[node, RIGHT], COUNT] + 1
            first_behind, behind_side, node = node, LEFT, tree[node, LEFT]
    tree[last_ahead, ahead_side] = tree[first_behind, behind_side] = none


@njit(cache=True)
def remove(tree: np.ndarray, priorities: np.ndarray, slot: int) -> None:
    """Call it before the slot's priority changes."""
    none = len(tree) - 1
    parent, side, node = none, LEFT, tree[none, LEFT]
    while node != slot:
        tree[node, COUNT] -= 1
        side = _side(priorities, node, slot)
        parent, node = node, tree[node, side]
    left, right = tree[slot, LEFT], tree[slot, RIGHT]
    while left != none and right != none:
        higher = left if _height(left) > _height(right) else right
        tree[parent, side], tree[higher, COUNT] = higher, tree[left, COUNT] + tree[right, COUNT]
        if higher == left:
            parent, side, left = left, RIGHT, tree[left, RIGHT]
        else:
            parent, side, right = right, LEFT, tree[right, LEFT]
    tree[parent, side] = left if right == none else right


@njit(cache=True)
def slot_at(tree: np.ndarray, rank: int) -> int:
    """Rank 0 has the highest priority."""
    node = np.int64(tree[len(tree) - 1, LEFT])
    while True:
        ahead = tree[tree[node, LEFT], COUNT]
        if rank == ahead:
            return int(node)
        node = tree[node, LEFT if rank < ahead else RIGHT]
        rank -= (ahead + 1) * (rank > ahead)
