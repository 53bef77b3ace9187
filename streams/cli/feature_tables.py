"""How `slateloop features` shows sets and reports, as JSON and as tables."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Column, Table

from policy.features.base import FeatureSet
from policy.features.fields import BinnedField, CategoryField, DeclaredField, NumberField, TagsField
from policy.features.fitted import FittedFeatures
from policy.features.inference import Finding
from policy.features.stored import digest
from schemas.errors import printable
from streams.cli.options import out, print_line

if TYPE_CHECKING:
    from policy.features.training.trainer import Report

_SHOWN_VALUES = 5
_SHOWN_TRIALS = 5


def summary(features: FeatureSet) -> dict[str, Any]:
    fitted = features if isinstance(features, FittedFeatures) else None
    return {
        "key": features.key,
        "kind": "hashed" if fitted is None else "trained" if fitted.click_model else "fitted",
        "user_size": features.sizes.user,
        "item_size": features.sizes.item,
        "network": features.network and features.network.name,
        "digest": digest(features),
    }


def details(features: FeatureSet) -> dict[str, Any]:
    return summary(features) | {
        f"{side}_fields": [field.model_dump() for field in fields]
        for side, fields in _sides(features).items()
    }


def print_set(features: FeatureSet, ignored: dict[str, list[Finding]] | None = None) -> None:
    rows: list[tuple[object, ...]] = []
    for side, fields in _sides(features).items():
        rows += [(side, field.name, field.kind, field.width, _values(field)) for field in fields]
        rows += [(side, each.name, "ignored", "", each.why_ignored) for each in (ignored or {}).get(side, ())]
    if rows:
        print_table(["Of", "Field", "Kind", "Width", "Values"], rows)
    about = summary(features)
    images = f", images by {about['network']}" if about["network"] else ""
    print_line(
        f"{about['key']}: {about['kind']}, {about['user_size']} numbers a user, {about['item_size']} an item{images}"
    )


def print_report(report: "Report") -> None:
    print_table(
        ["User", "Item", "Image", "Hidden", "Dropout", "Best epoch", "Training loss", "Validation loss"],
        (
            [
                *vars(trial.shape).values(),
                trial.best_epoch,
                f"{trial.training_losses[trial.best_epoch - 1]:.4f}",
                f"{trial.best_loss:.4f}",
            ]
            for trial in report.trials[:_SHOWN_TRIALS]
        ),
    )
    print_line(
        f"On {report.impressions['test']:,} test impressions: loss {report.test_loss:.4f}, AUC {report.auc:.3f} "
        f"(the linear head's {report.auxiliary_auc:.3f}), click rate {report.click_rate:.4f}"
    )
    calibrations = {"As trained": report.weighted, "Recalibrated": report.recalibrated}
    print_table(
        ["Click model", "Mean chance", "Calibration error", "Log loss"],
        (
            [name, f"{each.mean:.4f}", f"{each.error:.4f}", f"{each.log_loss:.4f}"]
            for name, each in calibrations.items()
        ),
    )


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    out.print(table)


def _sides(features: FeatureSet) -> dict[str, tuple[DeclaredField, ...]]:
    if not isinstance(features, FittedFeatures):
        return {}
    return {"user": features.user_fields.fields, "item": features.item_fields.fields}


def _values(field: DeclaredField) -> str:
    if isinstance(field, CategoryField | TagsField):
        more = len(field.values) - _SHOWN_VALUES
        return ", ".join(value[:30] for value in field.values[:_SHOWN_VALUES]) + (
            f" and {more} more" if more > 0 else ""
        )
    if isinstance(field, NumberField):
        return f"{field.centre:g} ± {field.scale:.3g}"
    if isinstance(field, BinnedField):
        return "edges " + ", ".join(f"{edge:g}" for edge in field.edges)
    return "month, week, day"
