"""Which column is the label, what role each field has, and whether the input fits the model."""

import enum
import itertools
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamlearn import fields as roles
from streamlearn import limits
from streamlearn.compiled import Array
from streamlearn.compiled.scratch import Scratch
from streamlearn.errors import DataError, UsageError, listing, printable, suggestion
from streamlearn.fields import Fields, fold
from streamlearn.layout import Layout
from streamlearn.settings import WILDCARD, Settings, option

log = logging.getLogger("streamlearn")

SURE_LABEL_NAMES = ("label", "click", "clicked", "is_click")
LABEL_NAMES = (*SURE_LABEL_NAMES, "target", "y")
_ROLE_OF_SETTING = {
    "label": roles.LABEL,
    "weight": roles.WEIGHT,
    "tag": roles.TAG,
    "ignore": roles.IGNORED,
    "categorical": roles.CATEGORICAL,
    "numeric": roles.NUMERIC,
    "text": roles.TEXT,
}
_IMPLIED_ROLE = {"minhash": roles.SET, "per": roles.CATEGORICAL, "columns": roles.CATEGORICAL}
_NEED_FEATURES = ("crosses", "field_bits", "factor_fields", "ngram_fields", *_IMPLIED_ROLE)
ASIDE = roles.TAG + 1  # the role of a column that gives no features, but is passed through


class Purpose(enum.Enum):
    TRAIN = "learn from"
    EVALUATE = "evaluate"
    PREDICT = "predict"


@dataclass
class ColumnPlan:
    """Where a table keeps what. An index of −1 means that there is no such column."""

    label: int
    weight: int
    tag: int
    columns: Array  # those that give features, in an order that does not depend on the file's
    fields: Array  # their field numbers
    asides: Array  # where each of Schema.asides is


@dataclass
class Schema:
    """What one run's readers share. Training fills in `layout` as it meets columns."""

    settings: Settings
    layout: Layout
    trained_fields: Collection[str]
    purpose: Purpose
    labels_given: bool  # the caller passes y
    scratch: Scratch = field(default_factory=Scratch)
    given_labels: Callable[[int, int], Any] | None = None  # a Column, by first row and count
    later_columns: Callable[[], Iterable[str]] = tuple  # of inputs that are not open yet
    finds_label: bool = False  # to leave it out, though labels are not read
    keeps_text: bool = False  # every batch can name its features
    counted: tuple[str, ...] | None = None  # read only these fields (all, if empty), as they are
    first_column: int = 0  # the number in the name of a headerless table's first column
    asides: tuple[str, ...] = ()  # columns whose cells batches carry, whatever else their role

    def __post_init__(self) -> None:
        seed, sets = self.settings.hash_seed, self.settings.minhash
        self.columns = Fields(seed, self._column_role, folds=True, sets=sets)
        self.namespaces = Fields(seed, self._namespace_role, folds=False, sets=sets)
        self._is_fresh = self.purpose is Purpose.TRAIN and not self.trained_fields
        self._guesses_label = (self.reads_labels or self.finds_label) and self.layout.label is None
        self._met_table, self._first_table = False, set(self.layout.columns)
        # Naming the label or a trained feature as the tag must not change the predictions.
        tag = self.settings.tag and fold(self.settings.tag)
        self.shared_tag = tag if tag in self.trained_fields or tag == self.layout.label else None
        self._roles: dict[str, int] = {}
        for setting, name in self._named(_ROLE_OF_SETTING):
            if setting == "tag" and self.shared_tag:
                continue
            role = _ROLE_OF_SETTING[setting]
            earlier = self._roles.setdefault(fold(name), role)
            if earlier != role and (earlier, role) != (roles.TAG, roles.IGNORED):
                raise UsageError(f"'{printable(name)}' has two roles; keep it in one option only")
        for setting, name in self._named(_IMPLIED_ROLE):
            self._roles.setdefault(fold(name), _IMPLIED_ROLE[setting])

    @property
    def reads_labels(self) -> bool:
        return self.purpose is not Purpose.PREDICT and not self.labels_given

    @property
    def block_size(self) -> int:
        """Smaller where wildcards multiply the features, so that a block's crosses stay cached."""
        has_wildcard = any(WILDCARD in cross for cross in self.settings.all_crosses)
        return max(self.settings.block_size // 8, 1) if has_wildcard else self.settings.block_size

    def _named(self, settings: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each field name that these settings mention, with the setting."""
        for setting in settings:
            value: Any = self.counted if setting == "columns" else getattr(self.settings, setting)
            if setting == "crosses":
                value = [name for cross in value for name in cross]
            elif setting == "field_bits":
                value = [name for name, _ in value]
            for name in [value] if isinstance(value, str) else value or ():
                if name != WILDCARD:
                    yield setting, name

    def leave_out(self, name: str) -> None:
        if fold(name) not in self.trained_fields:
            self._roles.setdefault(fold(name), roles.IGNORED)

    def expected_names(self) -> set[str]:
        """Names that mark a line as a header."""
        named = (fold(name) for _, name in self._named(["crosses"]))
        trained = self.layout.columns if self.layout.has_header else ()
        return {*LABEL_NAMES, *self._roles, *named, *trained} - {""}

    def _namespace_role(self, name: str) -> int:
        is_left_out = name in self.settings.ignore or (self.counted and name not in self.counted)
        return roles.IGNORED if is_left_out else roles.CELL_RULE

    def _column_role(self, name: str) -> int:
        role = self._own_role(name)
        return ASIDE if role == roles.IGNORED and name in map(fold, self.asides) else role

    def _own_role(self, name: str) -> int:
        if name == self.layout.label:
            return roles.LABEL
        if name in self._roles:
            return self._roles[name]
        if self.counted is not None:
            return roles.IGNORED if self.counted else roles.CATEGORICAL
        if name not in self.trained_fields:
            if self._guesses_label and name in LABEL_NAMES:
                self._guess_label([name, *filter(None, [self.layout.label])])
                return roles.LABEL
            if name in SURE_LABEL_NAMES and self.layout.label is None:
                return roles.IGNORED  # a label left in rows whose y is passed apart
            if (
                self.purpose is not Purpose.TRAIN
                and self._first_table
                and name not in self._first_table
            ):
                return roles.IGNORED
        while "." in name:  # the parts of an object take the object's role
            name = name.rpartition(".")[0]
            if self._roles.get(name, roles.LABEL) <= roles.IGNORED:
                return self._roles[name]
        return roles.CELL_RULE

    def _guess_label(self, names: Sequence[str]) -> None:
        found = [name for name in names if name in LABEL_NAMES and name not in self._roles]
        if len(found) > 1:
            raise UsageError(f"the label could be any of {listing(found)}; choose with --label")
        if found:
            self.layout.label, self.layout.label_guessed = found[0], True
        elif self.reads_labels:
            if taken := [name for name in names if name in LABEL_NAMES]:
                raise UsageError(
                    f"an option gives {listing(taken)} a role other than the label's; "
                    "take it out there, or name the label with --label"
                )
            raise UsageError(
                f"no column is named {', '.join(LABEL_NAMES[:-1])} or y; name the label with "
                f"--label, or pass --no-header if this line is data: {listing(names)}"
            )

    def plan_headerless(self, width: int, last_is_filled: bool, source: str) -> ColumnPlan:
        """Name columns by position: as in the first table that the model saw, or c0, c1, ..."""
        names = list(self.layout.columns) or [f"c{self.first_column + k}" for k in range(width)]
        may_lack_label = not self.reads_labels and self.layout.label in names
        if may_lack_label and width == len(names) - 1:
            if (
                last_is_filled
                and names[-1] in self.layout.required
                and names[-1] not in self.trained_fields
            ):
                raise DataError(
                    f"{source} is one column short, and the last column was always empty in "
                    "training, so the label may or may not be there; end each line as in training"
                )
            names.remove(self.layout.label or "")
        elif width != len(names):
            raise DataError(
                f"{source} has no header and {width} columns, but the model was trained on "
                f"{len(names)}, label included; give the same columns in the same order"
            )
        if self._guesses_label and self.layout.label is None:
            if names[0] in self._roles:
                raise UsageError(
                    f"{source} has no header, so {printable(names[0])} would be the label, but an "
                    "option gives it another role; name the label with --label"
                )
            self.layout.label, self.layout.label_guessed = names[0], True
        return self._plan(names, set(), source, has_header=False)

    def plan(self, header: Sequence[str], source: str) -> ColumnPlan:
        """Unnamed columns, such as a saved index, are left out unless an option names them."""
        names = [fold(name) for name in header]
        taken, unnamed = set(names), set()
        for index in (index for index, name in enumerate(names) if not name):
            names[index] = f"c{index}" if f"c{index}" not in taken else f"unnamed {index}"
            if names[index] not in self._roles:
                unnamed.add(names[index])
        if unnamed and self._is_fresh and not self._met_table and "" not in self._roles:
            log.info(f"{source}: columns with no name are left out: {listing(sorted(unnamed))}")
        if len(set(names)) < len(names):
            ordered = sorted(names)
            twice = dict.fromkeys(a for a, b in itertools.pairwise(ordered) if a == b)
            raise DataError(
                f"{source} has two columns named {listing(twice)} (case and outer spaces do not "
                "count); rename one"
            )
        if self._guesses_label and self.layout.label is None:
            self._guess_label(names)
        return self._plan(names, unnamed, source, has_header=True)

    def _plan(self, names: list[str], skip: set[str], source: str, has_header: bool) -> ColumnPlan:
        if len(names) > limits.COLUMNS:
            raise DataError(f"{source} has {len(names):,} columns; the limit is {limits.COLUMNS:,}")
        self._guesses_label = False
        known = self.columns
        numbers = {
            index: known.number(name) for index, name in enumerate(names) if name not in skip
        }
        used = [index for index, number in numbers.items() if known.roles[number] < roles.IGNORED]
        used.sort(key=lambda index: (known.seeds[numbers[index]], names[index]))
        if not self._met_table and self.unknown_name():
            self.check_names(map(fold, self.later_columns()))
        self._met_table = True
        self._check_columns(names, source)
        if self.purpose is Purpose.TRAIN:
            self.layout.add_table(names, [names[index] for index in used], has_header)
        special = {known.roles[number]: index for index, number in numbers.items()}
        if self.shared_tag in names:
            special[roles.TAG] = names.index(self.shared_tag)
        return ColumnPlan(
            special.get(roles.LABEL, -1) if self.reads_labels else -1,
            special.get(roles.WEIGHT, -1) if self.purpose is not Purpose.PREDICT else -1,
            special.get(roles.TAG, -1),
            np.array(used, np.int32),
            np.array([numbers[index] for index in used], np.int32),
            np.array([names.index(fold(name)) for name in self.asides], np.int32),
        )

    def _check_columns(self, names: list[str], source: str) -> None:
        needed = {"label": self.layout.label if self.reads_labels else None}
        if self.purpose is Purpose.TRAIN or not self.settings.allow_missing:
            needed["weight"] = None if self.purpose is Purpose.PREDICT else self.settings.weight
        if self.purpose is Purpose.PREDICT and self.layout.columns and self.settings.tag:
            is_new = fold(self.settings.tag) not in self.layout.columns  # so not a stored setting
            needed["tag"] = (
                self.settings.tag if is_new and not self.settings.allow_missing else None
            )
        for role, name in needed.items():
            if name is not None and fold(name) not in names:
                raise DataError(
                    f"{source} has no {role} column '{printable(name)}'; {suggestion(name, names)}"
                )
        for name in self.asides:
            if fold(name) not in names:
                hint = suggestion(name, names)
                raise UsageError(f"{source} has no column '{printable(name)}'; {hint}")
        missing = sorted(set(self.layout.required) - set(names))
        if missing and self.purpose is not Purpose.TRAIN and not self.settings.allow_missing:
            raise DataError(
                f"{source} lacks columns that the model was trained on: {listing(missing)}; "
                "add them, or pass --allow-missing to read them as empty"
            )

    def refuse_column_options(self, source: str, format: str) -> None:
        for setting, _ in self._named(set(_ROLE_OF_SETTING) - {"ignore"}):
            if self._is_fresh:
                raise UsageError(f"{source} is {format}, where {option(setting)} has no use")

    def unknown_name(self, more_columns: Iterable[str] = ()) -> str | None:
        """A complaint about a field that the settings name and that training has never met."""
        if self.purpose is not Purpose.TRAIN:
            return None
        columns = {*self.columns.names, *more_columns, *self._first_table}
        known = {*columns, *self.namespaces.names, *self.trained_fields}
        objects = {name[:at] for name in columns for at, c in enumerate(name) if c == "."}
        # A model remembers only fields that gave features, so others are checked when it is new.
        for setting, name in self._named([*_ROLE_OF_SETTING] * self._is_fresh + [*_NEED_FEATURES]):
            is_feature = setting in _NEED_FEATURES
            if (
                (setting == "label" and self.labels_given)
                or name in self.trained_fields
                or fold(name) in self.trained_fields
            ):
                continue
            if name in self.namespaces.names:
                role = self._namespace_role(name)
            elif fold(name) in columns:
                role = self._column_role(fold(name))
            elif not is_feature and (fold(name) in objects or not name):
                continue
            else:
                hint = suggestion(name, sorted(known))
                return f"{option(setting)}: there is no field '{printable(name)}'; {hint}"
            if is_feature and role >= roles.IGNORED:
                return f"{option(setting)}: '{printable(name)}' gives no features; take it out"
        return None

    def feature_fields(self) -> set[str]:
        """Those that the input has shown so far."""
        pairs = (zip(its.names, its.roles, strict=False) for its in (self.columns, self.namespaces))
        return {name for name, role in itertools.chain(*pairs) if role < roles.IGNORED}

    def check_names(self, more_columns: Iterable[str] = ()) -> None:
        if complaint := self.unknown_name(more_columns):
            raise UsageError(complaint)
