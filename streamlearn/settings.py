"""Every setting, declared once. The command line, the library and the model file derive from it."""

import codecs
import dataclasses
import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from streamlearn.errors import UsageError, printable, suggestion

# Groups. A model fixes its COLUMNS, FEATURES and LEARNING; the others may change with each run.
INPUT, COLUMNS, FEATURES, LEARNING, RUN = "Input", "Columns", "Features", "Learning", "Run"
PASSES = "Passes"
FIXED_GROUPS = (COLUMNS, FEATURES, LEARNING)
WILDCARD = "*"


@dataclass(frozen=True)
class Kind:
    """How a setting is checked. `parse` takes Python values and command-line text alike."""

    parse: Callable[[Any], Any]
    expected: str
    metavar: str | None  # None for a flag
    repeats: bool = False


def _require(value: Any, holds: bool) -> Any:
    if not holds:
        raise ValueError
    return value


def _choice(*choices: str) -> Kind:
    expected = f"one of {', '.join(choices)}"
    return Kind(lambda v: _require(v, v in choices), expected, "|".join(choices))


def _integer(low: int, high: int) -> Kind:
    def parse(value: Any) -> int:
        _require(value, isinstance(value, str | numbers.Integral) and not isinstance(value, bool))
        return _require(int(value), low <= int(value) <= high)

    return Kind(parse, f"a whole number from {low} to {high}", "N")


def _number(zero: bool, high: float = 1e12) -> Kind:
    def parse(value: Any) -> float:
        return _require(float(value), 0 < float(value) <= high or (zero and float(value) == 0))

    return Kind(parse, f"a number {'from 0' if zero else 'above 0'} up to {high:g}", "X")


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _names(value: Any) -> tuple[str, ...]:
    names = value.split(",") if isinstance(value, str) else map(str, _items(value))
    return tuple(sorted({name.strip() for name in names}))


def _crosses(value: Any) -> tuple[tuple[str, ...], ...]:
    terms = [term.split(":") if isinstance(term, str) else term for term in _items(value)]
    crosses = {tuple(sorted(str(name).strip() for name in term)) for term in terms}
    return _require(tuple(sorted(crosses)), all(len(cross) >= 2 for cross in crosses))


def _field_bits(value: Any) -> tuple[tuple[str, int], ...]:
    """Pairs of a name and its bits; the name * stands for every other field."""
    sizes = {}
    for item in value.items() if isinstance(value, Mapping) else _items(value):
        name, size = item if isinstance(item, tuple | list) else str(item).rpartition("=")[::2]
        sizes[name.strip() or WILDCARD] = _BITS.parse(size)
    return tuple(sorted(sizes.items()))


def _delimiter(value: str) -> str:
    value = {"\\t": "\t", "tab": "\t"}.get(value, value)
    return _require(value, len(value.encode()) == 1 and value not in '"\r\n')


def _encoding(value: str) -> str:
    "".encode(value)  # refuses codecs that are not for text
    return codecs.lookup(value).name


def _max_bad(value: Any) -> int | float:
    """An int is a count of rows; a float is a share."""
    if isinstance(value, str):
        percent = value.endswith("%")
        value = (
            int(value) if value.isdigit() else float(value.rstrip("%")) / (100 if percent else 1)
        )
    return _require(value, 0 <= value <= (1 if isinstance(value, float) else math.inf))


_BITS = _integer(1, 30)
_FLAG = Kind(lambda v: _require(bool(v), v in (True, False)), "True or False", None)
_NAME = Kind(lambda v: str(v).strip(), "a column name", "COL")
_NAMES = Kind(_names, "column names", "A,B", repeats=True)


def _setting(group: str, kind: Kind, default: Any, help: str, option: str = "") -> Any:
    metadata = {"group": group, "kind": kind, "help": help, "option": option}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    format: str = _setting(
        INPUT,
        _choice("auto", "vw", "csv", "tsv", "jsonl", "libsvm", "parquet"),
        "auto",
        "The input's format; auto looks at its name and first lines.",
    )
    header: bool | None = _setting(
        INPUT, _FLAG, None, "Whether a table starts with column names.", "--header/--no-header"
    )
    delimiter: str | None = _setting(
        INPUT,
        Kind(_delimiter, "one ASCII character other than a quote", "CHAR"),
        None,
        "What separates cells; found among , ; | and tab.",
    )
    decimal: str = _setting(
        INPUT,
        _choice("auto", "point", "comma"),
        "auto",
        "Whether 1,5 in a table is a number; auto says so where ; separates cells.",
    )
    encoding: str | None = _setting(
        INPUT,
        Kind(_encoding, "a text encoding such as utf-16 or cp1252", "NAME"),
        None,
        "Transcode text from this encoding to UTF-8; otherwise bytes hash as they are.",
    )
    tag: str | None = _setting(INPUT, _NAME, None, "A column to print beside each prediction.")
    allow_missing: bool = _setting(
        INPUT, _FLAG, False, "Score a table that lacks columns that the model was trained on."
    )

    label: str | None = _setting(
        COLUMNS, _NAME, None, "The label column; otherwise found by name, or first if unnamed."
    )
    positive: str | None = _setting(
        COLUMNS,
        Kind(lambda v: _require(str(v).strip(), str(v).strip() != ""), "a label", "VALUE"),
        None,
        "The label that counts as a click; every other label does not.",
    )
    weight: str | None = _setting(COLUMNS, _NAME, None, "A column of row weights.")
    ignore: tuple[str, ...] = _setting(COLUMNS, _NAMES, (), "Fields to leave out.")
    categorical: tuple[str, ...] = _setting(COLUMNS, _NAMES, (), "Columns of exact values only.")
    numeric: tuple[str, ...] = _setting(COLUMNS, _NAMES, (), "Columns of explicit values.")
    text: tuple[str, ...] = _setting(COLUMNS, _NAMES, (), "Columns to read as bags of words.")

    bits: int = _setting(FEATURES, _BITS, 22, "The table has 2^N slots.")
    hash_space: str = _setting(
        FEATURES, _choice("shared", "per-field"), "shared", "One range for all fields, or one each."
    )
    field_bits: tuple[tuple[str, int], ...] = _setting(
        FEATURES,
        Kind(_field_bits, "N or NAME=N, with N from 1 to 30", "[NAME=]N", repeats=True),
        (),
        "The size of a field's own range under per-field; 16 if not given.",
    )
    signed: bool = _setting(
        FEATURES, _FLAG, True, "Give each feature a hashed sign.", "--signed/--unsigned"
    )
    hash_seed: int = _setting(FEATURES, _integer(0, 2**32 - 1), 0, "Seeds every hash.")
    crosses: tuple[tuple[str, ...], ...] = _setting(
        FEATURES,
        Kind(_crosses, "two or more field names, as in site:ad", "A:B[:C]", repeats=True),
        (),
        "Cross these fields; * is any other field, so '*:*' is all pairs. Repeatable.",
        "--cross",
    )
    per: tuple[str, ...] = _setting(
        FEATURES, _NAMES, (), "Also give each feature a copy for each value of this field."
    )
    min_count: int = _setting(
        FEATURES,
        _integer(1, 65_535),
        1,
        "A feature seen fewer times counts as its field's rare value.",
    )
    minhash: tuple[str, ...] = _setting(
        FEATURES, _NAMES, (), "Learn from these lists or texts through b-bit MinHash."
    )
    minhash_size: int = _setting(FEATURES, _integer(1, 1 << 14), 256, "MinHash's k: hashes a set.")
    minhash_bits: int = _setting(FEATURES, _integer(1, 16), 8, "MinHash's b: bits kept of each.")
    value_scale: str = _setting(
        FEATURES,
        _choice("auto", "linear", "log"),
        "auto",
        "log turns an explicit value x beyond ±1 into ±log2(1 + |x|); "
        "auto does so under --optimizer auto, except for squared loss.",
    )

    loss: str = _setting(
        LEARNING, _choice("logistic", "hinge", "squared"), "logistic", "What to minimise."
    )
    optimizer: str = _setting(
        LEARNING,
        _choice("auto", "bayes", "normalized", "sgd", "adagrad", "ftrl"),
        "auto",
        "The update rule; auto picks one that needs no tuning.",
    )
    learning_rate: float | None = _setting(
        LEARNING, _number(zero=False), None, "The step size; each optimizer has its own default."
    )
    decay_power: float | None = _setting(
        LEARNING, _number(zero=True, high=10), None, "How fast sgd's step size falls."
    )
    decay_rows: float | None = _setting(
        LEARNING, _number(zero=False), None, "After how many rows sgd's step size starts to fall."
    )
    ftrl_beta: float | None = _setting(
        LEARNING, _number(zero=False), None, "Damps ftrl's first steps."
    )
    l1: float = _setting(LEARNING, _number(zero=True), 0.0, "The L1 penalty.")
    l2: float = _setting(LEARNING, _number(zero=True), 0.0, "The L2 penalty.")
    factors: int = _setting(
        LEARNING, _integer(0, 64), 0, "Add a factorization machine with vectors of this length."
    )
    field_aware: bool = _setting(
        LEARNING, _FLAG, False, "Give each feature a vector for every other field (FFM)."
    )
    factor_fields: tuple[str, ...] = _setting(
        LEARNING, _NAMES, (), "The fields that get factors; all if not given."
    )
    factor_bits: int | None = _setting(
        LEARNING, _integer(8, 30), None, "The factors' table holds 2^N vectors."
    )
    random_seed: int = _setting(
        LEARNING, _integer(0, 2**32 - 1), 0, "Seeds factors, down-sampling and shuffling."
    )
    keep_negatives: float = _setting(
        LEARNING,
        _number(zero=False, high=1),
        1.0,
        "Learn from only this share of the rows without a click; predictions are corrected.",
    )
    negatives_kept_upstream: float = _setting(
        LEARNING,
        _number(zero=False, high=1),
        1.0,
        "The training input holds only this share of the rows without a click; correct for that.",
    )

    passes: int = _setting(
        PASSES, _integer(1, 10_000), 1, "Learn the input up to N times, and keep the best pass."
    )
    holdout_period: int = _setting(
        PASSES, _integer(0, 2**31), 10, "With --passes, every Nth row judges them; 0 is none."
    )
    patience: int = _setting(
        PASSES, _integer(1, 10_000), 3, "Stop after N passes in a row without a new best."
    )
    cache: str | None = _setting(
        PASSES,
        Kind(os.fspath, "a path", "FILE"),
        None,
        "Keep the hashed rows in this file, and read them from it while it is up to date.",
    )
    shuffle: bool = _setting(PASSES, _FLAG, False, "Learn the rows in a seeded random order.")

    threads: int | None = _setting(
        RUN, _integer(1, 256), None, "Threads to use; one a core, up to 8. Results are the same."
    )
    block_size: int = _setting(
        RUN, _integer(1, 1 << 24), 1 << 21, "Bytes read at a time. Results are the same."
    )
    strict: bool = _setting(RUN, _FLAG, False, "Stop at the first bad row.")
    max_bad: int | float | None = _setting(
        RUN,
        Kind(_max_bad, "a count of rows, or a share such as 5%", "N|P%"),
        None,
        "Fail past N bad rows in all, or past P% of the last 100,000 rows.",
    )

    @property
    def all_crosses(self) -> tuple[tuple[str, ...], ...]:
        """A feature's copy for a task (Weinberger et al., 2009) is its cross with that field."""
        return self.crosses + tuple((WILDCARD, name) for name in self.per)

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with `changes`, each checked. None stands for the default."""
        checked = {name: _check(name, value) for name, value in changes.items()}
        return dataclasses.replace(self, **checked)

    def of_groups(self, *groups: str) -> dict[str, Any]:
        return {n: getattr(self, n) for n, f in DECLARED.items() if f.metadata["group"] in groups}


DECLARED = {field.name: field for field in dataclasses.fields(Settings)}


def option(name: str) -> str:
    """A setting's spelling on the command line."""
    return (name in DECLARED and DECLARED[name].metadata["option"]) or "--" + name.replace("_", "-")


def _check(name: str, value: Any) -> Any:
    if name not in DECLARED:
        raise UsageError(f"there is no setting '{name}'; {suggestion(name, DECLARED, 'settings')}")
    if value is None:
        return DECLARED[name].default
    kind: Kind = DECLARED[name].metadata["kind"]
    try:
        return kind.parse(value)
    except (ValueError, TypeError, LookupError, AttributeError):
        given = printable(repr(value))
        raise UsageError(f"{option(name)} must be {kind.expected}, not {given}") from None
