"""From the caller's data to Arrow, which the engine reads."""

import datetime
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from din._engine import InputError, is_wanted, join_inputs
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
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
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


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or any(hasattr(type(data), name) for name in ("columns", "schema"))


def to_ids(given: Any) -> Any:
    """Returns one value, or any sequence of them, as an Arrow array."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        given = [given[()] if isinstance(given, np.ndarray) else given]
    if not hasattr(given, "shape") and not isinstance(given, pa.Array | pa.ChunkedArray):
        given = list(given)
        if given and all(isinstance(one, np.datetime64) for one in given):
            given = np.array(given, "datetime64[ns]")
    ids = to_array("ids", given)
    return ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids


def plain(value: Any) -> Any:
    """Returns what JSON can hold for a value that it cannot."""
    if isinstance(value, np.datetime64 | datetime.date):
        return str(value)
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return f"{np.timedelta64(value, 'ms').astype(int) / 1000:f}s"
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return (
        value.to_pylist() if hasattr(value, "to_pylist") else list(value) if isinstance(value, Iterable) else str(value)
    )


def to_json(value: Any) -> str:
    return json.dumps(value, default=plain)


def json_rows(table: pa.Table) -> list[str]:
    """Returns an object for each row. NaN is missing, and a time without a zone is in UTC."""
    for place, column in enumerate(table.columns):
        if pa.types.is_floating(column.type):
            column = pa.array(column.to_numpy(), from_pandas=True)
        elif pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
        table = table.set_column(place, table.column_names[place], column)
    return [to_json(row) for row in table.to_pylist()]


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
    holders = {key[:at] for key in keys for at, letter in enumerate(key) if letter == "."}  # of nested columns

    def is_read(name: str) -> bool:
        key = name.strip().lower()
        return read is None or key in keys or key.rpartition(":")[0] in keys or key in holders

    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in {name: None for row in data for name in row}}
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        named = [
            (str(name), to_array(str(name), column) if is_read(str(name)) else None) for name, column in data.items()
        ]
    elif isinstance(data, Mapping):
        named = list(from_columns({str(key): column for key, column in data.items()}, pairs, is_read).items())
    elif hasattr(data, "__arrow_c_stream__"):
        # Polars streams its text as views, which pyarrow 15 lacks. Its to_arrow() gives the older types.
        return pa.table(data.to_arrow() if hasattr(data, "to_arrow") else data)
    else:
        raise InputError(f"expected a pandas or Arrow table, or a dict of columns, and found a {type(data).__name__}.")
    lengths = {name: len(column) for name, column in named if column is not None}
    if len(set(lengths.values())) > 1:
        raise InputError(f"expected columns of one length, and found {lengths}.")
    nothing = pa.nulls(max(lengths.values(), default=0))
    return pa.table([nothing if column is None else column for _, column in named], [name for name, _ in named])


def plain_type(kind: pa.DataType) -> pa.DataType:
    """Returns a type for the same values that has neither dictionaries nor views."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(plain_type(kind.value_type))
    return pa.large_string() if str(kind) == "string_view" else kind


def plain_array(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        return plain_array(array.dictionary).take(array.indices)
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        return pa.array(array.to_pylist(), plain_type(array.type))
    return array.cast(plain_type(array.type))


def storable(column: pa.ChunkedArray) -> Any:
    """Returns the column in a form that Parquet can hold.

    If there is none, it returns structs: the engine refuses those by name, but only if the model reads the column.
    """
    for convert in (lambda: column, lambda: pa.chunked_array(map(plain_array, column.chunks), plain_type(column.type))):
        try:
            converted = convert()
            pq.write_table(pa.table([converted.slice(0, 1)], ["column"]), pa.BufferOutputStream())
            return converted
        except pa.ArrowException:
            continue
    return pa.nulls(len(column), pa.struct([("unreadable", pa.bool_())]))


def stream_of(table: pa.Table) -> object:
    table.validate(full=True)  # the engine trusts offsets and text
    return table.to_reader(BLOCK_ROWS).__arrow_c_stream__()


def parquet_stream(descriptor: int, wanted: object) -> object:
    """The engine's Parquet reader within Python. It takes over the descriptor."""
    try:
        source = pa.OSFile(f"/proc/self/fd/{descriptor}")  # Only recent releases of pyarrow take a descriptor.
    finally:
        os.close(descriptor)
    metadata = pq.read_metadata(source)
    first_group = metadata.row_group(0) if metadata.num_row_groups else None
    leaves = [first_group.column(leaf) for leaf in range(first_group.num_columns)] if first_group else []
    # Text that the file holds once stays that way in memory, however long it is and however many rows have it.
    shared = [leaf.path_in_schema for leaf in leaves if leaf.physical_type == "BYTE_ARRAY" and leaf.has_dictionary_page]
    file = pq.ParquetFile(
        source,
        metadata=metadata,
        read_dictionary=shared,
        buffer_size=1 << 20,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Nanoseconds would wrap round after 2262.
    )
    schema = pa.schema([field for place, field in enumerate(file.schema_arrow) if is_wanted(wanted, place)])

    def batches() -> Iterator[pa.RecordBatch]:
        for group in range(file.num_row_groups):  # Arrow cannot join the dictionaries of a list column across groups
            for batch in file.iter_batches(BLOCK_ROWS, [group], schema.names, use_threads=False):
                batch.validate(full=True)
                yield batch.select(schema.names)

    return pa.RecordBatchReader.from_batches(schema, batches()).__arrow_c_stream__()


Place = str | os.PathLike[str]


def write_table(data: Data, path: Path | BinaryIO, pairs: Pairs = None) -> None:
    whole = to_table(data, pairs)
    pq.write_table(pa.table([storable(column) for column in whole.columns], whole.column_names), path)


def as_file(given: Data | Place, stem: Path) -> str:
    """Returns a file's own path, or writes a table or a matrix to `stem` with a fitting extension.

    A list of those is one log of several inputs.
    """
    if isinstance(given, list | tuple):
        return join_inputs([as_file(one, stem.with_name(f"{stem.name}-{at}")) for at, one in enumerate(given)])
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(given, np.ndarray):
        np.save(path := stem.with_name(stem.name + ".npy"), given.astype(np.float32))
    else:
        write_table(given, path := stem.with_name(stem.name + ".parquet"))
    return str(path)
