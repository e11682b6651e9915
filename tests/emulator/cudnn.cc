// cuDNN's GRU, as far as the back end calls it: one layer, two biases, packed time-major sequences, a zero start.
// The weights lie in an order of the emulator's own, which only cudnnGetRNNWeightParams tells.
#if __has_include(<cudnn.h>)

#pragma GCC visibility push(default)
#include <cudnn.h>
#pragma GCC visibility pop

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "emulator/memory.h"
#include "emulator/runtime.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
struct cudnnDropoutStruct {};
struct cudnnTensorStruct {
  std::vector<int> sizes;
};

struct cudnnRNNStruct {
  long inputs = 0;
  long hidden = 0;

  long width(int layer) const { return layer < 3 ? inputs : hidden; }
  long bias(int layer) const { return (5 - layer) * hidden; }
  long matrix(int layer) const { return layer == 0 ? 6 * hidden : matrix(layer - 1) + hidden * width(layer - 1); }
  std::size_t bytes() const { return matrix(6) * sizeof(float); }
};

struct cudnnRNNDataStruct {
  std::vector<int> lengths;
  long width = 0;

  long positions() const { return std::accumulate(lengths.begin(), lengths.end(), 0L); }
  bool holds(const void* data) const { return din::emulator::on_device(data, positions() * width * sizeof(float)); }

  /// For each packed row, the row of its sequence's step before, or -1.
  std::vector<long> previous_rows() const {
    std::vector<long> previous;
    for (long step = 0, before = 0; step < lengths[0]; ++step) {
      const long first = std::ssize(previous);
      for (long at = 0; at < std::ssize(lengths) && lengths[at] > step; ++at)
        previous.push_back(step > 0 ? before + at : -1);
      before = first;
    }
    return previous;
  }
};

namespace {

using din::emulator::enqueue_kernel;
using din::emulator::on_device;

/// The reserve holds six values for each unit of each row: first what the gates were, then each layer's gradient.
constexpr long kSlots = 6;

cudnnStatus_t status(bool valid) { return valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM; }
float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

std::size_t reserve_bytes(const cudnnRNNStruct& rnn, const cudnnRNNDataStruct& x) {
  return x.positions() * kSlots * rnn.hidden * sizeof(float);
}

struct Call {
  cudnnRNNStruct rnn;
  cudnnRNNDataStruct layout;
  const int32_t* lengths;
  float* x;  // or its gradient
  float* y;
  float* weights;  // or their gradient
  float* reserve;

  float& slot(long row, int index, long unit) const { return reserve[(row * kSlots + index) * rnn.hidden + unit]; }
  float& weight(int layer, long unit, long at) const {
    return weights[rnn.matrix(layer) + unit * rnn.width(layer) + at];
  }
  float state(long row, long unit) const { return row >= 0 ? y[row * rnn.hidden + unit] : 0; }
  float input(int layer, long row, long before, long at) const {
    return layer < 3 ? x[row * rnn.inputs + at] : state(before, at);
  }

  cudnnStatus_t enqueue(cudnnHandle_t handle, cudnnRNNDataDescriptor_t y_layout, cudnnTensorDescriptor_t states,
                        std::size_t weight_bytes, std::size_t reserved,
                        const std::function<void(const Call&)>& work) const {
    const bool valid =
        layout.width == rnn.inputs && y_layout->width == rnn.hidden && layout.lengths == y_layout->lengths &&
        states->sizes == std::vector{1, static_cast<int>(layout.lengths.size()), static_cast<int>(rnn.hidden)} &&
        layout.holds(x) && y_layout->holds(y) && weight_bytes == rnn.bytes() && on_device(weights, weight_bytes) &&
        reserved >= reserve_bytes(rnn, layout) && on_device(reserve, reserved) &&
        on_device(lengths, layout.lengths.size() * sizeof(int32_t));
    if (!valid) return CUDNN_STATUS_BAD_PARAM;
    enqueue_kernel(handle->stream, [call = *this, work] {
      if (!std::equal(call.layout.lengths.begin(), call.layout.lengths.end(), call.lengths)) {
        din::emulator::fault("cuDNN's lengths differ between the host and the device");
      }
      work(call);
    });
    return CUDNN_STATUS_SUCCESS;
  }
};

float* floats(const void* memory) { return static_cast<float*>(const_cast<void*>(memory)); }

void run_forward(const Call& call) {
  const std::vector<long> previous = call.layout.previous_rows();
  for (long row = 0; row < std::ssize(previous); ++row) {
    for (long unit = 0; unit < call.rnn.hidden; ++unit) {
      std::array<float, 6> sums{};
      for (int layer = 0; layer < 6; ++layer) {
        sums[layer] = call.weights[call.rnn.bias(layer) + unit];
        for (long at = 0; at < call.rnn.width(layer); ++at)
          sums[layer] += call.weight(layer, unit, at) * call.input(layer, row, previous[row], at);
      }
      const float reset = call.slot(row, 0, unit) = sigmoid(sums[0] + sums[3]);
      const float update = call.slot(row, 1, unit) = sigmoid(sums[1] + sums[4]);
      const float candidate = call.slot(row, 2, unit) = std::tanh(sums[2] + reset * sums[5]);
      call.slot(row, 5, unit) = sums[5];
      call.y[row * call.rnn.hidden + unit] = (1 - update) * candidate + update * call.state(previous[row], unit);
    }
  }
}

void run_backward_data(const Call& call, const float* dy) {
  const std::vector<long> previous = call.layout.previous_rows();
  const long hidden = call.rnn.hidden;
  std::vector<float> dstates(dy, dy + previous.size() * hidden);
  std::fill_n(call.x, previous.size() * call.rnn.inputs, 0.0F);
  for (long row = std::ssize(previous) - 1; row >= 0; --row) {
    const long before = previous[row];
    for (long unit = 0; unit < hidden; ++unit) {
      const float dstate = dstates[row * hidden + unit];
      const float reset = call.slot(row, 0, unit);
      const float update = call.slot(row, 1, unit);
      const float candidate = call.slot(row, 2, unit);
      const float dcandidate = dstate * (1 - update) * (1 - candidate * candidate);
      const float dupdate = dstate * (call.state(before, unit) - candidate) * update * (1 - update);
      const float dreset = dcandidate * call.slot(row, 5, unit) * reset * (1 - reset);
      const std::array deltas{dreset, dupdate, dcandidate, dreset, dupdate, dcandidate * reset};
      if (before >= 0) dstates[before * hidden + unit] += dstate * update;
      for (int layer = 0; layer < 6; ++layer) {
        call.slot(row, layer, unit) = deltas[layer];
        if (layer >= 3 && before < 0) continue;
        float* target = layer < 3 ? call.x + row * call.rnn.inputs : &dstates[before * hidden];
        for (long at = 0; at < call.rnn.width(layer); ++at) target[at] += deltas[layer] * call.weight(layer, unit, at);
      }
    }
  }
}

void run_backward_weights(const Call& call) {
  const std::vector<long> previous = call.layout.previous_rows();
  for (long row = 0; row < std::ssize(previous); ++row) {
    for (int layer = 0; layer < 6; ++layer) {
      for (long unit = 0; unit < call.rnn.hidden; ++unit) {
        const float delta = call.slot(row, layer, unit);
        call.weights[call.rnn.bias(layer) + unit] += delta;
        for (long at = 0; at < call.rnn.width(layer); ++at)
          call.weight(layer, unit, at) += delta * call.input(layer, row, previous[row], at);
      }
    }
  }
}

}  // namespace

#define DIN_CREATE_AND_DESTROY(kind, Handle)         \
  cudnnStatus_t cudnnCreate##kind(Handle(*handle)) { \
    *handle = new std::remove_pointer_t<Handle>;     \
    return CUDNN_STATUS_SUCCESS;                     \
  }                                                  \
  cudnnStatus_t cudnnDestroy##kind(Handle(handle)) { \
    delete handle;                                   \
    return CUDNN_STATUS_SUCCESS;                     \
  }

DIN_CREATE_AND_DESTROY(, cudnnHandle_t)
DIN_CREATE_AND_DESTROY(DropoutDescriptor, cudnnDropoutDescriptor_t)
DIN_CREATE_AND_DESTROY(TensorDescriptor, cudnnTensorDescriptor_t)
DIN_CREATE_AND_DESTROY(RNNDescriptor, cudnnRNNDescriptor_t)
DIN_CREATE_AND_DESTROY(RNNDataDescriptor, cudnnRNNDataDescriptor_t)

const char* cudnnGetErrorString(cudnnStatus_t) { return "CUDNN_STATUS_BAD_PARAM"; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t, cudnnHandle_t, float dropout, void*, size_t,
                                        unsigned long long) {
  return status(dropout == 0);
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type, int rank,
                                         const int* sizes, const int* strides) {
  tensor->sizes.assign(sizes, sizes + rank);
  return status(type == CUDNN_DATA_FLOAT && rank == 3 && strides[2] == 1 && strides[1] == sizes[2] &&
                strides[0] == sizes[1] * sizes[2]);
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t rnn, cudnnRNNAlgo_t, cudnnRNNMode_t cell,
                                       cudnnRNNBiasMode_t biases, cudnnDirectionMode_t direction,
                                       cudnnRNNInputMode_t input_mode, cudnnDataType_t type, cudnnDataType_t,
                                       cudnnMathType_t, int32_t inputs, int32_t hidden, int32_t projection,
                                       int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
  *rnn = {inputs, hidden};
  return status(cell == CUDNN_GRU && biases == CUDNN_RNN_DOUBLE_BIAS && direction == CUDNN_UNIDIRECTIONAL &&
                input_mode == CUDNN_LINEAR_INPUT && type == CUDNN_DATA_FLOAT && projection == hidden && layers == 1);
}

cudnnStatus_t cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data, cudnnDataType_t type,
                                        cudnnRNNDataLayout_t layout, int longest, int count, int width,
                                        const int* lengths, void*) {
  *data = {{lengths, lengths + count}, width};
  return status(type == CUDNN_DATA_FLOAT && layout == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED && count > 0 &&
                lengths[0] == longest && lengths[count - 1] > 0 &&
                std::is_sorted(lengths, lengths + count, std::greater()));
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t rnn, size_t* bytes) {
  *bytes = rnn->bytes();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                                        cudnnRNNDataDescriptor_t x, size_t* work, size_t* reserve) {
  *work = 0;
  *reserve = reserve_bytes(*rnn, *x);
  return status(mode == CUDNN_FWD_MODE_TRAINING);
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t rnn, int32_t pseudo_layer, size_t bytes,
                                      const void* space, int32_t layer, cudnnTensorDescriptor_t, void** matrix,
                                      cudnnTensorDescriptor_t, void** bias) {
  *matrix = floats(space) + rnn->matrix(layer);
  *bias = floats(space) + rnn->bias(layer);
  return status(pseudo_layer == 0 && bytes == rnn->bytes() && layer < 6);
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnForwardMode_t mode,
                              const int32_t* lengths, cudnnRNNDataDescriptor_t x_layout, const void* x,
                              cudnnRNNDataDescriptor_t y_layout, void* y, cudnnTensorDescriptor_t states,
                              const void* hx, void* hy, cudnnTensorDescriptor_t, const void*, void*,
                              size_t weight_bytes, const void* weights, size_t, void*, size_t reserved, void* reserve) {
  if (mode != CUDNN_FWD_MODE_TRAINING || hx != nullptr || hy != nullptr) return CUDNN_STATUS_NOT_SUPPORTED;
  return Call{*rnn, *x_layout, lengths, floats(x), floats(y), floats(weights), floats(reserve)}.enqueue(
      handle, y_layout, states, weight_bytes, reserved, run_forward);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, const int32_t* lengths,
                                      cudnnRNNDataDescriptor_t y_layout, const void* y, const void* dy,
                                      cudnnRNNDataDescriptor_t x_layout, void* dx, cudnnTensorDescriptor_t states,
                                      const void* hx, const void* dhy, void* dhx, cudnnTensorDescriptor_t, const void*,
                                      const void*, void*, size_t weight_bytes, const void* weights, size_t, void*,
                                      size_t reserved, void* reserve) {
  if (hx != nullptr || dhy != nullptr || dhx != nullptr || !y_layout->holds(dy)) return CUDNN_STATUS_NOT_SUPPORTED;
  return Call{*rnn, *x_layout, lengths, floats(dx), floats(y), floats(weights), floats(reserve)}.enqueue(
      handle, y_layout, states, weight_bytes, reserved,
      [dy](const Call& call) { run_backward_data(call, floats(dy)); });
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnn, cudnnWgradMode_t mode,
                                         const int32_t* lengths, cudnnRNNDataDescriptor_t x_layout, const void* x,
                                         cudnnTensorDescriptor_t states, const void* hx,
                                         cudnnRNNDataDescriptor_t y_layout, const void* y, size_t weight_bytes,
                                         void* dweights, size_t, void*, size_t reserved, void* reserve) {
  if (mode != CUDNN_WGRAD_MODE_ADD || hx != nullptr) return CUDNN_STATUS_NOT_SUPPORTED;
  return Call{*rnn, *x_layout, lengths, floats(x), floats(y), floats(dweights), floats(reserve)}.enqueue(
      handle, y_layout, states, weight_bytes, reserved, run_backward_weights);
}

#endif
