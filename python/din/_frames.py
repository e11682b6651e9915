"""Results in the caller's own terms: frames of its library, and ids of the types that they came in."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import pyarrow as pa

from din._tables import Data, plain_array

Frame = Any  # a pandas or Polars frame, or an Arrow table
LIBRARIES = "pandas", "polars", "pyarrow"


def library_of(data: object) -> str | None:
    return next((name for kind in type(data).__mro__ if (name := kind.__module__.partition(".")[0]) in LIBRARIES), None)


def as_columns(data: Data) -> Data:
    """Collects a lazy frame, and makes columns of a pandas index that has names, since it may hold ids or times."""
    if library_of(data) == "polars" and hasattr(data, "collect"):
        return data.collect()
    if library_of(data) != "pandas" or not hasattr(data, "columns"):
        return data
    names = [name for name in data.index.names if name is not None and name not in data.columns]
    return data.reset_index(names) if names else data


def column_named(name: str, names: Iterable[object]) -> Any:
    """The engine ignores a name's case and outer spaces."""
    return next((own for own in names if str(own).strip().lower() == name.strip().lower()), None)


def dtype_name(data: Data, column: str) -> str | None:
    """Names a column's type in pandas or Polars, where Arrow's type of its values may not tell it."""
    if library_of(data) not in ("pandas", "polars") or (own := column_named(column, data.columns)) is None:
        return None
    name = str(data[own].dtype)
    return "category" if name.startswith(("category", "Categorical", "Enum")) else name


def to_frame(columns: Mapping[str, Any], library: str, dtypes: Mapping[str, str | None] = {}) -> Frame:
    table = pa.table(dict(columns))
    if library == "pandas":
        return table.to_pandas().astype({name: dtype for name, dtype in dtypes.items() if dtype})
    if library == "polars":
        import polars

        categories = [name for name, dtype in dtypes.items() if dtype == "category"]
        return polars.DataFrame(table).cast({name: polars.Categorical for name in categories})
    return table


def join_ids(columns: Iterable[Any]) -> pa.Array:
    """Returns the distinct values of some columns in the type of the first or, if that cannot hold them, as text."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    arrays = [plain_array(chunk) if pa.types.is_dictionary(chunk.type) else chunk for chunk in chunks]
    arrays = [array for array in arrays if array.null_count < len(array) and not pa.types.is_nested(array.type)]
    if not arrays:
        return pa.array([], pa.string())
    try:
        joined = pa.concat_arrays([array.cast(arrays[0].type) for array in arrays])
        is_exact = all(array.cast(joined.type).cast(array.type).equals(array) for array in arrays)
    except pa.ArrowException:
        is_exact = False
    if not is_exact:
        joined = pa.array([str(one) for array in arrays for one in array.drop_null().to_pylist()])
    if isinstance(joined, pa.ExtensionArray):
        return pa.ExtensionArray.from_storage(joined.type, joined.storage.unique().drop_null())
    return joined.unique().drop_null()


class Ids:
    """The ids of the users or the items as they were given. The engine knows each by a text."""

    def __init__(self, values: pa.Array, texts_of: Callable[[pa.Array], list[str]]) -> None:
        self.values, self._texts_of = values, texts_of

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in reversed(list(enumerate(self._texts_of(self.values))))}

    def of_texts(self, texts: Iterable[str], strangers: Iterable[Any] = ()) -> pa.Array:
        """`strangers` are columns with any ids that the log lacks. Ids that were never given as values stay text."""
        texts = list(texts)
        ids = self
        if any(text not in self._places for text in texts if text):
            places = [self._places[text] for text in set(texts) if text in self._places]
            known = self.values.take(pa.array(places, pa.int64())) if places else self.values[:1]  # for the type
            ids = Ids(join_ids([known, *strangers]), self._texts_of)
        if any(text not in ids._places for text in texts if text):
            return pa.array(texts, pa.string())
        return ids.values.take(pa.array([ids._places.get(text) for text in texts], pa.int64()))
