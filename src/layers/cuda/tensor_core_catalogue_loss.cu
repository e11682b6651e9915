#include "core/cuda/tile_product.h"
#include "layers/cuda/fused_catalogue_loss.h"

namespace din::cuda::fused_catalogue_loss_kernels {
namespace {

/// Returns the clicks' users, or the items, from a tile's first row and from some column on.
DIN_MATH Corner vectors_from(const FusedCatalogueSoftmax& args, bool of_items, Index row, Index column = 0) {
  if (of_items) return Corner::of(args.items.data, args.items.rows, args.items.width, row, column);
  return {args.users.row(row * args.rows_a_click) + column, static_cast<int>(args.users.width * args.rows_a_click),
          static_cast<int>(args.clicks() - row), static_cast<int>(args.users.width - column)};
}

DIN_MATH float rival_logit(const FusedCatalogueSoftmax& args, int click, int slot, float cosine) {
  const bool is_rival = click < args.clicks() && slot < args.items.rows &&
                        floorf(args.own_slots.data[click * args.rows_a_click]) != static_cast<float>(slot);
  return is_rival ? mul_add(cosine, args.scale, args.corrections.data[slot]) : ExponentialSum::kNothing;
}

/// Returns sums that start far below any cosine where an item is in a click's past, and otherwise at 0. The tile's rows
/// are clicks from `first_row` on, or with `rows_are_items` slots.
DIN_MATH ProductSums start_of_cosines(const FusedCatalogueSoftmax& args, bool rows_are_items, int first_row,
                                      int first_column) {
  ProductSums sums;
  // The loop is rolled, since its addresses would otherwise take registers that the products need.
  std::uint32_t is_past = 0;
  DIN_UNROLL_BY(1)
  for (int at = 0; at < 4 * ProductSums::kPanels && args.past_slots.data != nullptr; ++at) {
    const int row = first_row + ProductSums::row(at % 4 / 2);
    const int column = first_column + ProductSums::column(at / 4, at % 4);
    const int click = rows_are_items ? column : row;
    const int slot = rows_are_items ? row : column;
    if (click < args.clicks() && slot < args.items.rows && args.past_slots.has(click * args.rows_a_click, slot))
      is_past |= 1U << at;
  }
  ProductSums::for_cells([&](int, int, int panel, int cell) {
    if ((is_past >> (4 * panel + cell) & 1U) != 0) sums.cells[panel][cell] = CatalogueLossForward::kStruckOut;
  });
  return sums;
}

// A block takes 64 clicks through every n-th tile of items. A lane keeps a running sum for each of its two rows.
__global__ void __launch_bounds__(kBlockThreads, 2)
    tensor_core_catalogue_forward(const __grid_constant__ FusedCatalogueForward args, ForwardScratch scratch) {
  const auto splits = static_cast<int>(scratch.splits);
  const int split = static_cast<int>(blockIdx.x) % splits;
  const int first_click = static_cast<int>(blockIdx.x) / splits * kTileSide;
  ExponentialSum sums[2];
  for (int first_slot = split * kTileSide; first_slot < args.items.rows; first_slot += splits * kTileSide) {
    ProductSums logits = start_of_cosines(args, false, first_click, first_slot);
    logits.add<false, false>(vectors_from(args, false, first_click), vectors_from(args, true, first_slot));
    ProductSums::for_cells([&](int half, int column, int panel, int cell) {
      float& logit = logits.cells[panel][cell];
      logit = rival_logit(args, first_click + ProductSums::row(half), first_slot + column, logit);
    });
    add_exponentials(logits, sums);
  }
  DIN_UNROLL
  for (int half = 0; half < 2; ++half) {
    ExponentialSum& sum = sums[half];
    sum.join_lanes();
    const Index click = first_click + ProductSums::row(half);
    if (click < args.clicks() && thread_in_block() % 4 == 0)
      scratch.rivals.row(click)[2 * split + (ProductSums::warp_column() > 0 ? 1 : 0)] = sum;
  }
}

// The first blocks have 64 clicks each and go through the items, and the others the other way round. A tile's shares of
// the softmax pass through shared memory, as the left factor of the second product.
__global__ void __launch_bounds__(kBlockThreads, 2)
    tensor_core_catalogue_backward(const __grid_constant__ FusedCatalogueBackward args,
                                   const __grid_constant__ BackwardScratch scratch) {
  constexpr int kColumnTiles = WeightedSums::kBlockColumns / kTileSide;
  const bool has_items = blockIdx.x >= scratch.of_clicks.blocks();
  const WeightedSums& target = has_items ? scratch.of_items : scratch.of_clicks;
  const auto block = static_cast<int>(blockIdx.x - (has_items ? scratch.of_clicks.blocks() : 0));
  const auto splits = static_cast<int>(target.splits);
  const auto row_tiles = static_cast<int>(ceil_div(target.rows, kTileSide));
  const int first_row = block / splits % row_tiles * kTileSide;
  const int first_column = block / splits / row_tiles * WeightedSums::kBlockColumns;
  const auto others = static_cast<int>(has_items ? args.clicks() : args.items.rows);

  ProductSums sums[kColumnTiles];
  for (int first_other = block % splits * kTileSide; first_other < others; first_other += splits * kTileSide) {
    ProductSums cosines = start_of_cosines(args, has_items, first_row, first_other);
    cosines.add<false, false>(vectors_from(args, has_items, first_row), vectors_from(args, !has_items, first_other));
    ProductSums::for_cells([&](int half, int column, int panel, int cell) {
      const int row = ProductSums::row(half);
      const int click = has_items ? first_other + column : first_row + row;
      const int slot = has_items ? first_row + row : first_other + column;
      const float log_total = click < args.clicks() ? args.summaries.data[click].log_total : 0;
      left_tile<false>().at(row, column) =
          tf32_word(expf(rival_logit(args, click, slot, cosines.cells[panel][cell]) - log_total));
    });
    DIN_UNROLL
    for (int tile = 0; tile < kColumnTiles; ++tile) {
      const Corner vectors = vectors_from(args, !has_items, first_other, first_column + tile * kTileSide);
      if (vectors.columns <= 0) break;
      right_tile<true>().store(FactorTile<true>::fetch(vectors, 0));
      __syncthreads();  // Both tiles are whole.
      sums[tile].add_tiles<false, true>(static_cast<int>(target.rows) - first_row, vectors.columns, vectors.rows);
      __syncthreads();  // Every warp has read them.
    }
  }

  float* of_split = target.data + block % splits * target.rows * target.width;
  DIN_UNROLL
  for (int tile = 0; tile < kColumnTiles; ++tile) {
    ProductSums::for_cells([&](int half, int in_tile, int panel, int cell) {
      const Index row = first_row + ProductSums::row(half);
      const Index column = first_column + tile * kTileSide + in_tile;
      if (row < target.rows && column < target.width)
        of_split[row * target.width + column] = sums[tile].cells[panel][cell];
    });
  }
}

}  // namespace

void sum_rivals(const FusedCatalogueForward& args, const ForwardScratch& scratch, const Stream& stream) {
  launch(tensor_core_catalogue_forward, stream, ceil_div(args.clicks(), kTileSide) * scratch.splits,
         kProductSharedBytes, args, scratch);
}

void sum_weighted_vectors(const FusedCatalogueBackward& args, const BackwardScratch& scratch, const Stream& stream) {
  launch(tensor_core_catalogue_backward, stream, scratch.of_clicks.blocks() + scratch.of_items.blocks(),
         kProductSharedBytes, args, scratch);
}

}  // namespace din::cuda::fused_catalogue_loss_kernels
