"""What is asked for, the tables, and the four rules."""

from dataclasses import dataclass, field

MAX_TEACHER_SHARE = 0.1
MAX_GROWTH = 3.0  # of the cost of a unit of work, over a hundredfold job: it leaves room for the caches
MAX_START_SECONDS = 0.5
MAX_COMPILE_SECONDS = 15.0


@dataclass
class Report:
    only: set[str] = field(default_factory=set)
    effort: float = 1.0
    syllabus: str | None = None
    breaches: list[str] = field(default_factory=list)

    def chosen(self, names):
        """Those of `names` that `--only` lists; all of them if it lists none."""
        return [name for name in names if name in self.only] or list(names)

    def table(self, title, *heads):
        print(f"\n### {title}\n\n| {' | '.join(heads)} |\n|---|{'--:|' * (len(heads) - 1)}")

    def row(self, *cells):
        print(f"| {' | '.join(map(_shown, cells))} |", flush=True)

    def limited(self, what, value, limit, form):
        """`value` as a cell, in bold and noted as a breach if it is over `limit`."""
        if value <= limit:
            return form.format(value)
        self.breaches.append(f"{what}: {form.format(value)}, over {form.format(limit)}")
        return f"**{form.format(value)}**"

    def growth(self, what, unit_costs):
        """The largest job's cost of a unit of work, over the cheapest of the smaller jobs' costs."""
        growth = unit_costs[-1] / min(unit_costs[:-1])
        return self.limited(f"Growth of {what}", growth, MAX_GROWTH, "{:.1f}×")


def require(kind, registered, covered):
    """Stops the command when something is registered that no case times."""
    if missing := sorted(set(registered) - set(covered)):
        raise SystemExit(f"No case times the {kind} {', '.join(missing)}. Add one to benchmarks/speed.")


def _shown(cell):
    if isinstance(cell, float):
        return f"{float(f'{cell:.3g}'):,.0f}" if cell >= 100 else f"{cell:.3g}"
    return "" if cell is None else str(cell)
