#include "layers/cuda/gru_cudnn.h"

#if __has_include(<cudnn.h>)

#include <algorithm>
#include <array>
#include <vector>

#include "core/cuda/cudnn.h"
#include "core/cuda/handles.h"
#include "core/cuda/threads.h"

namespace din::cuda {
namespace {

template <class Handle>
using Described = std::unique_ptr<std::remove_pointer_t<Handle>, cudnnStatus_t (*)(Handle)>;

template <class Handle>
Described<Handle> create(cudnnStatus_t (*make)(Handle*), cudnnStatus_t (*destroy)(Handle)) {
  Handle handle = nullptr;
  check(make(&handle), "creating a handle");
  return {handle, destroy};
}

#define DIN_CREATE(kind) create(DIN_CUDNN(cudnnCreate##kind), DIN_CUDNN(cudnnDestroy##kind))

/// Device memory that grows, and then forgets its content.
class Growing {
 public:
  template <class T = float>
  T* with(std::size_t bytes, const Stream& stream) {
    if (bytes > capacity_) {
      check(cudaStreamSynchronize(stream.handle), "running queued work");
      memory_.reset();
      capacity_ = 0;
      void* memory = nullptr;
      check(cudaMalloc(&memory, bytes + bytes / 4), "allocating for cuDNN");
      memory_.reset(memory);
      capacity_ = bytes + bytes / 4;
    }
    return static_cast<T*>(memory_.get());
  }

 private:
  Owned<void*, cudaFree> memory_;
  std::size_t capacity_ = 0;
};

/// cuDNN's packed layout is time-major, longest history first, with no empty one. `places` gives each position's row.
void pack(const Input& values, const std::int32_t* places, float* packed, const Stream& stream) {
  for_cells(stream, values, [=] __device__(Index position, Column at) {
    at.store(at.load(values.row(position)), packed + places[position] * values.width);
  });
}

void unpack(const float* packed, const std::int32_t* places, const Gradient& target, const Stream& stream) {
  for_cells(stream, target, [=] __device__(Index position, Column at) {
    put(at, at.load(packed + places[position] * target.width), target.row(position), target.add);
  });
}

void put_floats(const float* source, Index count, float* target, bool add, const Stream& stream) {
  for_items(stream, count, [=] __device__(Index at) { put(Column{at}, source[at], target, add); });
}

/// All that one layer needs of cuDNN.
class Layer {
 public:
  Layer(const GruInputs& args, const Stream& stream)
      : stream_(stream), inputs_(static_cast<int>(args.x.width)), hidden_(static_cast<int>(args.hidden())) {
    DIN_CUDNN_CALL(cudnnSetStream, handle_.get(), stream.handle);
    DIN_CUDNN_CALL(cudnnSetDropoutDescriptor, dropout_.get(), handle_.get(), 0, nullptr, 0, 0);
    DIN_CUDNN_CALL(cudnnSetRNNDescriptor_v8, rnn_.get(), CUDNN_RNN_ALGO_STANDARD, CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
                   CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT, CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH,
                   inputs_, hidden_, hidden_, 1, dropout_.get(), CUDNN_RNN_PADDED_IO_DISABLED);
    DIN_CUDNN_CALL(cudnnGetRNNWeightSpaceSize, handle_.get(), rnn_.get(), &weight_bytes_);
  }

  bool fits(const GruInputs& args) const { return inputs_ == args.x.width && hidden_ == args.hidden(); }

  void forward(const GruForward& args) {
    describe_batch(args.lists);
    if (positions_ == 0) return;
    for_weight_blocks(weights(), [&](float* own, int part, Index offset, Index count) {
      const std::array parts{args.input_weight, args.input_bias, args.state_weight, args.state_bias};
      put_floats(parts[part].data + offset, count, own, false, stream_);
    });
    pack(args.x, places(), x(), stream_);
    DIN_CUDNN_CALL(cudnnRNNForward, handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING, lengths(), x_layout_.get(), x(),
                   y_layout_.get(), y(), state_layout_.get(), nullptr, nullptr, state_layout_.get(), nullptr, nullptr,
                   weight_bytes_, weights(), work_bytes_, work(), reserve_bytes_, reserve());
    unpack(y(), places(), {args.states, false}, stream_);
  }

  void backward(const GruBackward& args) {
    float* dweights = dweights_.with(weight_bytes_, stream_);
    check(cudaMemsetAsync(dweights, 0, weight_bytes_, stream_.handle), "clearing memory");  // cuDNN only ever adds
    if (positions_ > 0) {
      float* dy = dy_.with(float_bytes(positions_ * hidden_), stream_);
      float* dx = dx_.with(float_bytes(positions_ * inputs_), stream_);
      pack(args.dstates, places(), dy, stream_);
      DIN_CUDNN_CALL(cudnnRNNBackwardData_v8, handle_.get(), rnn_.get(), lengths(), y_layout_.get(), y(), dy,
                     x_layout_.get(), dx, state_layout_.get(), nullptr, nullptr, nullptr, state_layout_.get(), nullptr,
                     nullptr, nullptr, weight_bytes_, weights(), work_bytes_, work(), reserve_bytes_, reserve());
      DIN_CUDNN_CALL(cudnnRNNBackwardWeights_v8, handle_.get(), rnn_.get(), CUDNN_WGRAD_MODE_ADD, lengths(),
                     x_layout_.get(), x(), state_layout_.get(), nullptr, y_layout_.get(), y(), weight_bytes_, dweights,
                     work_bytes_, work(), reserve_bytes_, reserve());
      unpack(dx, places(), args.dx, stream_);
    }
    for_weight_blocks(dweights, [&](const float* own, int part, Index offset, Index count) {
      const std::array parts{args.dinput_weight, args.dinput_bias, args.dstate_weight, args.dstate_bias};
      put_floats(own, count, parts[part].data + offset, parts[part].add, stream_);
    });
  }

 private:
  void describe_batch(Segments on_device) {
    std::vector<std::int32_t> offsets(on_device.count + 1);
    copy_and_wait(offsets.data(), on_device.offsets, float_bytes(std::ssize(offsets)), cudaMemcpyDeviceToHost,
                  stream_.handle);
    positions_ = offsets.back();
    if (positions_ == 0) return;
    std::vector<std::pair<std::int32_t, std::int32_t>> histories;  // minus the length, and the start
    for (Index row = 0; row < on_device.count; ++row) {
      if (offsets[row + 1] > offsets[row]) histories.emplace_back(offsets[row] - offsets[row + 1], offsets[row]);
    }
    std::sort(histories.begin(), histories.end());
    std::vector<std::int32_t> indices(positions_);  // the places, and then the lengths
    for (std::int32_t step = 0, place = 0; place < positions_; ++step) {
      for (auto at = histories.begin(); at != histories.end() && step < -at->first; ++at)
        indices[at->second + step] = place++;
    }
    for (const auto& history : histories) indices.push_back(-history.first);
    const std::size_t bytes = float_bytes(std::ssize(indices));
    copy_and_wait(indices_.with(bytes, stream_), indices.data(), bytes, cudaMemcpyHostToDevice, stream_.handle);

    const auto count = static_cast<int>(histories.size());
    const std::int32_t* sorted = indices.data() + positions_;
    for (const auto& [layout, width] : {std::pair(x_layout_.get(), inputs_), std::pair(y_layout_.get(), hidden_)}) {
      DIN_CUDNN_CALL(cudnnSetRNNDataDescriptor, layout, CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                     sorted[0], count, width, sorted, nullptr);
    }
    const std::array sizes{1, count, hidden_};
    const std::array strides{count * hidden_, hidden_, 1};
    DIN_CUDNN_CALL(cudnnSetTensorNdDescriptor, state_layout_.get(), CUDNN_DATA_FLOAT, 3, sizes.data(), strides.data());
    DIN_CUDNN_CALL(cudnnGetRNNTempSpaceSizes, handle_.get(), rnn_.get(), CUDNN_FWD_MODE_TRAINING, x_layout_.get(),
                   &work_bytes_, &reserve_bytes_);
  }

  /// Calls `visit(in cuDNN's space, part, offset, count)` for each gate of the input weight (part 0), its bias, the
  /// state weight and its bias. cuDNN's layers 0 to 2 are the input's reset, update and candidate, and 3 to 5 the
  /// state's.
  template <class Visit>
  void for_weight_blocks(float* space, const Visit& visit) {
    for (int layer = 0; layer < 6; ++layer) {
      void* matrix = nullptr;
      void* bias = nullptr;
      DIN_CUDNN_CALL(cudnnGetRNNWeightParams, handle_.get(), rnn_.get(), 0, weight_bytes_, space, layer,
                     matrix_layout_.get(), &matrix, bias_layout_.get(), &bias);
      const Index size = Index{hidden_} * (layer < 3 ? inputs_ : hidden_);
      visit(static_cast<float*>(matrix), layer / 3 * 2, layer % 3 * size, size);
      visit(static_cast<float*>(bias), layer / 3 * 2 + 1, layer % 3 * hidden_, hidden_);
    }
  }

  const std::int32_t* places() { return indices_.with<std::int32_t>(0, stream_); }
  const std::int32_t* lengths() { return places() + positions_; }
  float* x() { return x_.with(float_bytes(positions_ * inputs_), stream_); }
  float* y() { return y_.with(float_bytes(positions_ * hidden_), stream_); }
  float* weights() { return weights_.with(weight_bytes_, stream_); }
  float* work() { return work_.with(work_bytes_, stream_); }
  float* reserve() { return reserve_.with(reserve_bytes_, stream_); }

  const Stream& stream_;
  int inputs_;
  int hidden_;
  Index positions_ = 0;
  std::size_t weight_bytes_ = 0;
  std::size_t work_bytes_ = 0;
  std::size_t reserve_bytes_ = 0;
  Described<cudnnHandle_t> handle_ = DIN_CREATE();
  Described<cudnnDropoutDescriptor_t> dropout_ = DIN_CREATE(DropoutDescriptor);
  Described<cudnnRNNDescriptor_t> rnn_ = DIN_CREATE(RNNDescriptor);
  Described<cudnnRNNDataDescriptor_t> x_layout_ = DIN_CREATE(RNNDataDescriptor);
  Described<cudnnRNNDataDescriptor_t> y_layout_ = DIN_CREATE(RNNDataDescriptor);
  Described<cudnnTensorDescriptor_t> state_layout_ = DIN_CREATE(TensorDescriptor);
  Described<cudnnTensorDescriptor_t> matrix_layout_ = DIN_CREATE(TensorDescriptor);
  Described<cudnnTensorDescriptor_t> bias_layout_ = DIN_CREATE(TensorDescriptor);
  Growing indices_, x_, y_, dx_, dy_, weights_, dweights_, work_, reserve_;
};

/// A layer is known by its weights' address, which a later model may reuse.
Layer& layer_for(const GruInputs& args, Stream& stream) {
  std::shared_ptr<void>& kept = stream.vendor_state[args.state_weight.data];
  if (!kept || !static_cast<Layer*>(kept.get())->fits(args)) kept = std::make_shared<Layer>(args, stream);
  return *static_cast<Layer*>(kept.get());
}

}  // namespace

void gru_forward_on_cudnn(const GruForward& args, Stream& stream) {
  stream.between_graphs([args, &stream] { layer_for(args, stream).forward(args); });
}

void gru_backward_on_cudnn(const GruBackward& args, Stream& stream) {
  stream.between_graphs([args, &stream] { layer_for(args, stream).backward(args); });
}

}  // namespace din::cuda

#else

void din::cuda::gru_forward_on_cudnn(const GruForward&, Stream&) {
  throw RunError(
      "train.cudnn: din was built without cuDNN's headers.\n  Install them and rebuild, or leave train.cudnn out.");
}

void din::cuda::gru_backward_on_cudnn(const GruBackward& args, Stream& stream) {
  gru_forward_on_cudnn({args, {}}, stream);
}

#endif
