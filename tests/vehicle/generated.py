"""The parts of docs/vehicle.md that come from the code. `python -m tests.vehicle.generated` rewrites them."""

import re
from pathlib import Path

from haulway.drivers.onboard.register_map import INPUTS, OUTPUTS
from haulway.vehicle.actions.catalog import BUILT_IN
from haulway.vehicle.factsheet import parameter_specifications
from haulway.vehicle.plc import SystemState
from haulway.vehicle.statechart import CHILDREN, LINEAGE, RESUMES, SYSTEM_STATE, TRANSITIONS, State

PAGE = Path(__file__).parents[2] / "docs/vehicle.md"
ROOTS = [state for state in State if len(LINEAGE[state]) == 1]


def table(heads, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (heads, ["---"] * len(heads), *rows))


def label(event):
    return f"{event} (H*)" if event in RESUMES else event


def modes():
    def events(source, root):
        found = [
            label(e) for (s, e), target in TRANSITIONS.items() if s is source and LINEAGE[target][0] is root
        ]
        return ", ".join(found)

    return table(["From \\ to", *ROOTS], [[f"**{a}**", *(events(a, b) for b in ROOTS)] for a in ROOTS])


def diagram():
    """Mermaid moves a state into the block in which an arrow names it, so the arrows stand outside."""

    def block(state, indent):
        if state not in CHILDREN:
            return [f"{indent}{state}"]
        inner = [line for child in CHILDREN[state] for line in block(child, indent + "  ")]
        return [f"{indent}state {state} {{", f"{indent}  [*] --> {CHILDREN[state][0]}", *inner, f"{indent}}}"]

    arrows = [f"  {a} --> {b}: {label(event)}" for (a, event), b in TRANSITIONS.items() if a not in ROOTS]
    blocks = [line for root in ROOTS for line in block(root, "  ")]
    return "\n".join(["```mermaid", "stateDiagram-v2", *blocks, *arrows, "```"])


def system_states():
    leaves = {shown: [leaf for leaf in SYSTEM_STATE if SYSTEM_STATE[leaf] is shown] for shown in SystemState}
    rows = [[f"{shown.value} {shown.name}", ", ".join(leaves[shown])] for shown in SystemState]
    return table(["`system_state`", "In"], rows)


def register_map():
    words = {}
    for name, address in {**INPUTS, **OUTPUTS}.items():
        word, _, bit = address.lstrip("!").partition(".")
        listed = f"{bit} `{'!' if address.startswith('!') else ''}{name}`".strip()
        words.setdefault((f"`{word}`", "out" if name in OUTPUTS else "in"), []).append(listed)
    return table(
        ["Register", "Way", "Signal, or bits"], [[*key, ", ".join(names)] for key, names in words.items()]
    )


def actions():
    def row(kind):
        fields = parameter_specifications(kind.parameters)
        notes = [kind.description]
        notes += ["HARD."] if kind.state else []
        notes += [f"Needs `{part}`." for part in kind.needs]
        notes += [f"From {kind.since[:3]}."] if kind.since > "2.0.0" else []
        return [
            f"`{kind.name}`",
            " ".join(scope[0] for scope in kind.scopes),
            ", ".join(field.key + "?" * field.is_optional for field in fields),
            f"{kind.timeout_s:g}" if kind.timeout_s else "none",
            " ".join(notes),
        ]

    return table(["Action", "Scopes", "Parameters", "Time-out, s", "Does"], map(row, BUILT_IN))


def current(text):
    for part in (modes, diagram, system_states, register_map, actions):
        mark = f"<!-- {part.__name__} -->"
        text, found = re.subn(
            f"{mark}.*?<!-- end -->", lambda _, m=mark, p=part: f"{m}\n{p()}\n<!-- end -->", text, flags=re.S
        )
        assert found == 1, mark
    return text


if __name__ == "__main__":
    PAGE.write_text(current(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
