"""Sites for the DSPs and block RAMs of a design that takes most of them.

nextpnr scatters so many, and its router cannot then make the wires between them. Here the netlist
is a network of resistors. With the logic eliminated, the conductance between two blocks says how
many wires join them, and annealing puts those with many side by side. The logic follows them.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from zeropoint.model.tensor import Array
from zeropoint.synth.targets import Site

_LARGEST_NET = 40  # cells; clocks, resets and enables go everywhere anyway
_LEAK = 1e-6  # from each cell to the ground, for logic that reaches no block
_SEEDS = (1, 2, 3, 4)  # a floorplan whose wires are 5% longer may not route
# In tiles, for a block with average wires. The order is found in the first range.
_TEMPERATURES = np.concatenate([np.geomspace(8, 0.3, 2500), np.geomspace(0.3, 0.01, 30)])


def fix_blocks(module: dict[str, Any], sites: Sequence[Site]) -> None:
    """Gives each such cell of a Yosys netlist the attribute that nextpnr places it by."""
    kinds = {site.cell for site in sites}
    blocks = [cell for cell in module["cells"].values() if cell["type"] in kinds]
    logic = [cell for cell in module["cells"].values() if cell["type"] not in kinds]
    wires, types = conductances(blocks, logic), [cell["type"] for cell in blocks]
    tries = (anneal(wires, types, sites, seed) for seed in _SEEDS)
    places = min(tries, key=lambda places: float((wires * _distances(places)).sum()))
    for cell, site in zip(blocks, places, strict=True):
        cell["attributes"]["BEL"] = f"X{site.x}/Y{site.y}/{site.name}"


def conductances(blocks: Sequence[Any], logic: Sequence[Any]) -> Array:
    """Between each two blocks, through the logic: the Schur complement of the Laplacian."""
    nets: dict[int, set[int]] = defaultdict(set)
    for number, cell in enumerate((*blocks, *logic)):
        for bits in cell["connections"].values():
            for bit in bits:
                if isinstance(bit, int):  # a constant is a string
                    nets[bit].add(number)
    kept = [cells for cells in nets.values() if 1 < len(cells) <= _LARGEST_NET]
    sizes = np.array([len(cells) for cells in kept])
    pins = np.repeat(np.arange(len(kept)), sizes), [number for cells in kept for number in cells]
    count, shape = len(blocks), (len(kept), len(blocks) + len(logic))
    incidence = sparse.csr_array((np.ones(sizes.sum()), pins), shape=shape)
    # A net's length grows with the root of its pins, and is shared among their pairs.
    links = incidence.T @ sparse.diags_array(np.sqrt(2 / sizes) / (sizes - 1)) @ incidence
    laplacian = (sparse.diags_array(links.sum(1) + _LEAK) - links).tocsc()
    inner = splu(
        laplacian[count:, count:],
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    border = laplacian[count:, :count].toarray()
    between: Array = border.T @ inner.solve(border) - laplacian[:count, :count].toarray()
    np.fill_diagonal(between, 0)
    return between


def _distances(sites: Sequence[Site]) -> Array:
    tiles = np.array([(site.x, site.y) for site in sites], float)
    return np.asarray(np.abs(tiles[:, None] - tiles).sum(2))


def anneal(wires: Array, kinds: Sequence[str], sites: Sequence[Site], seed: int) -> list[Site]:
    """A site of its kind for each block, with a small sum of wires times distances."""
    random, count, all_sites = np.random.default_rng(seed), len(kinds), np.arange(len(sites))
    distances = _distances(sites)
    # Blocks without wires stand on the spare sites, so that every move is a swap.
    spare = random.permutation(len(sites)).tolist()
    taken = [spare.pop([sites[n].cell for n in spare].index(kind)) for kind in kinds]
    at, wires = np.array(taken + spare), np.pad(wires, (0, len(spare)))
    kind_of = np.array([sites[n].cell for n in at])
    barred = np.where(kind_of[:, None] == kind_of, 0, np.inf)
    costs = wires @ distances[at]  # of each block at each site, with the others where they are
    for temperature in _TEMPERATURES * wires.sum() / count:
        for one in random.permutation(count):
            gains = costs[one, at[one]] - costs[one, at] + costs[all_sites, at] - costs[:, at[one]]
            gains -= 2 * wires[one] * distances[at[one], at] + barred[one]
            other = np.argmax(gains + temperature * random.gumbel(size=len(sites)))
            if other != one:
                moved = distances[at[other]] - distances[at[one]]
                costs += np.outer(wires[one] - wires[other], moved)
                at[[one, other]] = at[[other, one]]
    return [sites[n] for n in at[:count]]
