#include "batch/rows.h"

#include "batch/windows.h"

namespace din {

RowIndices BatchRows::share(Index index, Index count) const {
  const RowIndices own = share_of(rows, index, count);
  if (draws == nullptr || count == 1) return own;
  const Index begin = own.data() - rows.data();
  if (draws->windows) return whole_windows(data.lists[*draws->windows], rows, begin, begin + std::ssize(own));
  return draws->keeps_requests_whole ? whole_requests(data, rows, begin, begin + std::ssize(own)) : own;
}

}  // namespace din
