"""From a command's arguments to the ledger of a new sweep, or of the one that it resumes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from basics.errors import UserError
from basics.files import is_vacant
from cluster.storage import as_uri, local
from planners.models.manifest import Manifest, find_model
from rl import paths as inputs
from rl.config import configure, flatten
from rl.runs.resume import recipe_settings
from tune import effects
from tune.ledger import FILE, Ledger
from tune.space import DEFAULT, read_space, typed

OWN_KEYS = ("trials", "at_once", "planner_model")


def open_ledger(
    folder: Path,
    recipe: str | None,
    space_file: Path | None,
    only: str | None,
    resume: bool,
    overrides: Mapping[str, Any],
) -> Ledger:
    if resume and not (folder / FILE).is_file():
        raise UserError("There is no sweep to resume at that --out. Leave out --resume to start.")
    if not resume and not is_vacant(folder):
        raise UserError(
            f"{folder} already exists. Choose another --out, or --resume a sweep there."
        )
    earlier = Ledger.read(folder) if resume else None
    given = recipe_settings(recipe, resume) | dict(flatten(overrides))
    own = {key: given.pop(key) for key in OWN_KEYS if key in given}
    given = (earlier.settings if earlier else {}) | given
    if model := str(own.get("planner_model") or ""):
        own["planner_model"] = as_uri(model) or str(find_model(model).resolve())
        manifest = Manifest.read(find_model(local(model)), kind="graphplan")
        built = {
            key: manifest.config.get(key) for key in ("data", "columns", "max_words", "lambda")
        }
        given = {key: value for key, value in built.items() if value is not None} | given

    default = earlier.space if earlier else {"lambda": DEFAULT["lambda"]} if model else DEFAULT
    space = read_space(space_file and local(space_file), only, default)
    if (model or (earlier and earlier.planner_model)) and list(space) != ["lambda"]:
        raise UserError("On a built GraphPlan only lambda can have an effect. Sweep it alone.")
    effects.refuse_fixed(space)
    # Where λ is swept, the graph may be yet to build.
    sampled = "lambda" in space and given.get("objective", "policy_gradient") == "policy_gradient"
    checked = given | ({"graph": given.get("graph") or "graph"} if sampled else {})
    effects.refuse_idle(space, checked)
    resolved = dict(flatten(inputs.absolute(configure(checked)).as_dict()))
    settings = {key: resolved[key] for key, value in given.items() if value is not None}
    fields = {"settings": settings, "space": typed(space, checked)} | own
    ledger = Ledger.of((earlier.model_dump(by_alias=True) if earlier else {}) | fields)
    if earlier:
        _refuse_changes(earlier, ledger)
    return ledger


def _refuse_changes(earlier: Ledger, ledger: Ledger) -> None:
    before, now = (
        each.settings | {"the space": each.space, "--planner": each.planner_model}
        for each in (earlier, ledger)
    )
    changes = [
        f"{key} was {before.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in before | now
        if before.get(key) != now.get(key) and key not in effects.RUNNING
    ]
    if changes:
        raise UserError(
            f"Cannot resume: {'; '.join(changes)}. Only trials, at_once and placement may change."
        )
