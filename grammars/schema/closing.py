"""The option that closes an object which lists properties and is silent on others."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.containers import Listing, Objects, Region
from strictcall.grammars.schema.formulas import AnyOf, Formula, Leaf, Not, in_place
from strictcall.grammars.schema.shapes import Shape


def branches_of(formula: Formula) -> list[Leaf]:
    return [each for each in in_place(formula) if isinstance(each, Leaf) and "object" in each.shapes]


def closed(shape: Objects, branches: list[Leaf], is_root: bool, algebra: Algebra) -> list[Shape]:
    """Closed if it should be, and only then less its rivals in a `oneOf`, of which few can overlap a closed object."""
    if shape.listing >= (Listing.EMPTY if is_root else Listing.SOME) and shape.low <= len(shape.properties):
        rivals = {each for guard in shape.guards if isinstance(guard, Not) for each in in_place(guard.part)}
        shape = _declared_only(shape, (branch for branch in branches if branch not in rivals), algebra)
    return algebra.fold(replace(shape, guards=()), shape.guards) if shape.guards else [shape]


def _declared_only(shape: Objects, branches: Iterable[Leaf], algebra: Algebra) -> Objects:
    """Keeps the names that the shape speaks of, and those of other branches that could hold of the same value."""
    borrowed: dict[str, list[Formula]] = {}
    spoken = shape.spoken
    for branch in takewhile(lambda _: not algebra.budget.is_low, branches):
        other = branch.shapes["object"]
        if not isinstance(other, Objects):
            continue
        algebra.budget.spend(0.2)
        names = [name for name in other.properties if name not in shape.properties]
        if (names or other.spoken != spoken) and algebra.fold(shape, [branch]):
            spoken = algebra.unite(spoken, other.spoken)
            for name in names:
                borrowed.setdefault(name, []).append(other.properties[name])
    properties = shape.properties | {
        name: algebra.both(shape.member(name), formulas[0] if len(formulas) == 1 else AnyOf(tuple(formulas)))
        for name, formulas in borrowed.items()
        if not spoken.matches(name)
    }
    regions = [Region(algebra.intersect(names, spoken), formula) for names, formula in shape.regions]
    return replace(shape, properties=properties, regions=tuple(each for each in regions if not each.names.is_empty))
