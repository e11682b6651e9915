"""From the caller's data to Arrow, which the engine reads."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from din._engine import InputError
from din._lists import Pairs, checked_offsets, flat, offsets_of_pair

Data = Any  # a pandas or Arrow table, anything else with __arrow_c_stream__, or a dict of columns
BLOCK_ROWS = 4096  # that one thread parses


def as_text(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray):
        return [as_text(item) for item in value]
    if isinstance(value, str | int):
        return str(value)
    return str(value) if pa.scalar(value, from_pandas=True).is_valid else None


def to_array(name: str, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
        raise InputError(
            f"{name}: expected a value for each row, and found one {type(values).__name__}.\n  Put it in a list."
        )
    if hasattr(values, "shape") and not hasattr(values, "iloc"):
        values = flat(values)
        values = values.tolist() if values.ndim > 1 else values
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Arrow has one type for a column, and an id is its text
        pass
    try:
        return pa.array(as_text(list(values)))
    except pa.ArrowException as error:
        raise InputError(f"{name}: {error}.\n  Give every row a list, or every row one value.") from None


def is_pair(column: Any) -> bool:
    return isinstance(column, tuple) and len(column) == 2 and len(getattr(column[1], "shape", ())) > 0


def from_columns(data: Mapping[str, Any], pairs: Pairs, is_read: Callable[[str], bool]) -> dict[str, Any]:
    """Columns that are not read become None."""
    columns: dict[str, Any] = {}
    lists = {}
    for key, column in data.items():
        name = key.removesuffix("__values").removesuffix("__offsets")
        if not is_read(name):
            columns[name] = None
        elif name == key and not is_pair(column):
            columns[name] = to_array(name, column)
        else:
            lists[name] = column if name == key else None
    for name, pair in lists.items():
        rows = next((len(column) for column in columns.values() if column is not None), None)
        missing = [key for key in (f"{name}__values", f"{name}__offsets") if pair is None and key not in data]
        if missing or name in columns:
            raise InputError(
                f"{name}: expected both {name}__values and {name}__offsets, and no other form of the column."
            )
        values = to_array(name, data[f"{name}__values"] if pair is None else pair[0])
        if pair is None:
            offsets = checked_offsets(f"{name}__offsets", data[f"{name}__offsets"], len(values), rows)
        else:
            offsets = offsets_of_pair(name, pair[1], len(values), rows, pairs)
        columns[name] = pa.LargeListArray.from_arrays(
            offsets, values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        )
    return columns


def to_table(data: Data, pairs: Pairs, read: list[str] | None = None) -> pa.Table:
    """Only the columns that are `read` are converted. The others keep their names, for the engine's messages."""
    if pairs not in (None, "offsets", "lengths"):
        raise InputError(f'pairs is {pairs!r}, and must be "offsets" or "lengths".')
    keys = {name.strip().lower() for name in read or []}

    def is_read(name: str) -> bool:
        return read is None or name.strip().lower() in keys

    if hasattr(data, "iloc") and hasattr(data, "columns"):
        named = [
            (str(name), to_array(str(name), column) if is_read(str(name)) else None) for name, column in data.items()
        ]
    elif isinstance(data, Mapping):
        named = list(from_columns({str(key): column for key, column in data.items()}, pairs, is_read).items())
    elif hasattr(data, "__arrow_c_stream__"):
        return pa.table(data)
    else:
        raise InputError(f"expected a pandas or Arrow table, or a dict of columns, and found a {type(data).__name__}.")
    lengths = {name: len(column) for name, column in named if column is not None}
    if len(set(lengths.values())) > 1:
        raise InputError(f"expected columns of one length, and found {lengths}.")
    nothing = pa.nulls(max(lengths.values(), default=0))
    return pa.table([nothing if column is None else column for _, column in named], [name for name, _ in named])


def stream_of(table: pa.Table) -> object:
    table.validate(full=True)  # the engine trusts offsets and text
    return table.to_reader(BLOCK_ROWS).__arrow_c_stream__()


def parquet_stream(descriptor: int, is_wanted: Callable[[int], bool]) -> object:
    """The engine's Parquet reader within Python. It takes over the descriptor."""
    file = pq.ParquetFile(pa.OSFile(descriptor), buffer_size=1 << 20, page_checksum_verification=True)
    schema = pa.schema([field for place, field in enumerate(file.schema_arrow) if is_wanted(place)])

    def batches() -> Iterator[pa.RecordBatch]:
        for group in range(file.num_row_groups):  # Arrow cannot join the dictionaries of a list column across groups
            for batch in file.iter_batches(BLOCK_ROWS, [group], schema.names, use_threads=False):
                batch.validate(full=True)
                yield batch.select(schema.names)

    return pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__()
