#include "cuda/driver/gpu.h"

#include <array>

#include "base/check.h"

namespace sardonyx::cuda {

Gpu::Gpu(int device_id) : index(device_id) {
  const Driver& cu = driver();
  check(cu.cuInit(0), "start");
  int count = 0;
  check(cu.cuDeviceGetCount(&count), "count the GPUs");
  require(index >= 0 && index < count, "device_id is {}, but the number of visible GPUs is {}", index, count);

  CUdevice device = 0;
  check(cu.cuDeviceGet(&device, index), "open the GPU");
  std::array<char, 256> letters{};
  check(cu.cuDeviceGetName(letters.data(), letters.size() - 1, device), "read the GPU's name");
  name = letters.data();
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(cu.cuDeviceGetAttribute(&value, which, device), "read the GPU's properties");
    return value;
  };
  capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  if (capability < 80) {
    fail(ErrorCode::kDevice, "GPU {} ({}) has compute capability {}.{}, but 8.0 or more is needed", index,
         name, capability / 10, capability % 10);
  }
  check(cu.cuDevicePrimaryCtxRetain(&context, device), "create a context");
}

}  // namespace sardonyx::cuda
