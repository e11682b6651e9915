// Device memory, kept apart from the host's: its pages can be touched only while queued work runs.
#pragma once

#include <cstddef>

namespace din::emulator {

inline constexpr std::size_t kDeviceBytes = std::size_t{4} << 30;

/// Filled with NaN, and followed by a guard. Null if the device is full.
void* allocate_device(std::size_t bytes);
/// False if `memory` was not allocated. Faults if its guard has been written.
bool free_device(void* memory);
std::size_t free_device_bytes();

/// Whether one allocation holds all those bytes.
bool on_device(const void* memory, std::size_t bytes);

/// While one exists, device memory can be read and written.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

}  // namespace din::emulator
