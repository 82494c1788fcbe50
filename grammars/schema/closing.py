"""The option that closes an object which lists properties and is silent on others."""

from dataclasses import replace

from strictcall.grammars.schema.algebra import Algebra
from strictcall.grammars.schema.containers import Listing, Objects, Region
from strictcall.grammars.schema.formulas import AnyOf, Formula, Leaf, in_place


def closes(shape: Objects, is_root: bool) -> bool:
    return shape.listing >= (Listing.EMPTY if is_root else Listing.SOME) and shape.low <= len(shape.properties)


def branches_of(formula: Formula) -> list[Leaf]:
    return [each for each in in_place(formula) if isinstance(each, Leaf) and "object" in each.shapes]


def closed(shape: Objects, branches: list[Leaf], algebra: Algebra) -> Objects:
    """Keeps the names that the shape speaks of, and those of other branches that could hold of the same value."""
    borrowed: dict[str, list[Formula]] = {}
    spoken = shape.spoken
    for branch in branches:
        other = branch.shapes["object"]
        if not isinstance(other, Objects) or algebra.budget.is_low:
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
