// Preloaded, this stands in for Linux's xe driver, so that Mesa opens an Intel GPU and compiles for it. Nothing
// executes. XE_DEVICE is the PCI id in hexadecimal, then the subslices, the execution units in each, the GiB of its own
// memory, and the two numbers of its version.
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xe_drm.h>
#include <xf86drm.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Gpu {
  uint16_t pci_id = 0;
  uint32_t subslices = 0;
  uint32_t units = 0;
  uint64_t memory_gib = 0;
  uint16_t major = 0;
  uint16_t minor = 0;
  std::string node;  ///< A sparse file in memory, so that mapping it needs no help.
  std::array<char*, DRM_NODE_MAX> nodes{};
  drmPciBusInfo bus{.dev = 2};
  drmPciDeviceInfo pci{.vendor_id = 0x8086, .revision_id = 8};
  drmDevice device{nodes.data(), 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {.pci = &bus}, {.pci = &pci}};

  std::mutex mutex;
  std::vector<uint64_t> ends{0};  ///< Of each buffer in the file, by its handle.

  Gpu() {
    std::istringstream text(std::getenv("XE_DEVICE"));  // NOLINT(concurrency-mt-unsafe)
    text >> std::hex >> pci_id >> std::dec >> subslices >> units >> memory_gib >> major >> minor;
    const int file = memfd_create("xe", 0);
    if (!text || ftruncate(file, int64_t{1} << 44U) != 0) std::abort();
    node = "/proc/self/fd/" + std::to_string(file);
    nodes[DRM_NODE_RENDER] = node.data();
    pci.device_id = pci_id;
  }
};

Gpu& gpu() {
  static auto* const kGpu = new Gpu;
  return *kGpu;
}

/// The bytes of the parts, one after the other.
template <class... Parts>
std::string packed(const Parts&... parts) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&parts), sizeof parts), ...);
  return bytes;
}

/// A list starts with its length, padded to 64 bits. Empty for a query that is not known.
std::string answer(uint32_t query) {
  const Gpu& own = gpu();
  const uint64_t memory = own.memory_gib << 30U;
  const auto engine = [](uint16_t kind) { return drm_xe_engine{.instance = {.engine_class = kind}}; };
  const auto mask = [](uint16_t kind, uint32_t count) {
    return packed(uint16_t{0}, kind, uint32_t{sizeof(uint64_t)}, (uint64_t{1} << count) - 1);
  };
  switch (query) {
    case DRM_XE_DEVICE_QUERY_ENGINES:
      return packed(uint64_t{2}, engine(DRM_XE_ENGINE_CLASS_RENDER), engine(DRM_XE_ENGINE_CLASS_COPY));
    case DRM_XE_DEVICE_QUERY_MEM_REGIONS:
      return packed(uint64_t{memory == 0 ? 1U : 2U},
                    drm_xe_mem_region{DRM_XE_MEM_REGION_CLASS_SYSMEM, 0, 4096, uint64_t{16} << 30U},
                    drm_xe_mem_region{DRM_XE_MEM_REGION_CLASS_VRAM, 1, 65536, memory, 0, memory});
    case DRM_XE_DEVICE_QUERY_CONFIG:  // The revision and id, flags, the least alignment, address bits, and a priority.
      return packed(std::array<uint64_t, 6>{5, 8U << 16U | own.pci_id,
                                            memory == 0 ? 0U : DRM_XE_QUERY_CONFIG_FLAG_HAS_VRAM,
                                            memory == 0 ? 4096U : 65536U, 48, 1});
    case DRM_XE_DEVICE_QUERY_GT_LIST:
      return packed(uint64_t{1}, drm_xe_gt{.reference_clock = 19200000,
                                           .near_mem_regions = memory == 0 ? 1U : 2U,
                                           .ip_ver_major = own.major,
                                           .ip_ver_minor = own.minor,
                                           .ip_ver_rev = 4});
    case DRM_XE_DEVICE_QUERY_HWCONFIG:  // Key, length and value: units in a subslice, their threads, and each stage's.
      return packed(std::to_array<uint32_t>(
          {3, 1,   own.units, 15, 1,  own.major >= 30 ? 10U : 8U, 16, 1, 546, 17, 1, 336, 18, 1, 336, 19,
           1, 546, 21,        1,  128}));
    case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY:
      return mask(DRM_XE_TOPO_DSS_GEOMETRY, own.subslices) + mask(DRM_XE_TOPO_DSS_COMPUTE, own.subslices) +
             mask(DRM_XE_TOPO_L3_BANK, 8) +
             mask(own.major >= 20 ? DRM_XE_TOPO_SIMD16_EU_PER_DSS : DRM_XE_TOPO_EU_PER_DSS, own.units);
    case DRM_XE_DEVICE_QUERY_UC_FW_VERSION:
      return packed(drm_xe_query_uc_fw_version{.major_ver = 1, .minor_ver = 14});
    default:
      return {};
  }
}

/// Returns an error number.
int handle(uint32_t request, void* argument) {
  const std::scoped_lock lock(gpu().mutex);
  std::vector<uint64_t>& ends = gpu().ends;
  switch (request) {
    case DRM_IOCTL_XE_DEVICE_QUERY: {
      auto& query = *static_cast<drm_xe_device_query*>(argument);
      const std::string bytes = answer(query.query);
      if (query.size != 0) bytes.copy(reinterpret_cast<char*>(query.data), query.size);
      query.size = static_cast<uint32_t>(bytes.size());
      return bytes.empty() ? EINVAL : 0;
    }
    case DRM_IOCTL_XE_GEM_CREATE: {
      auto& buffer = *static_cast<drm_xe_gem_create*>(argument);
      buffer.handle = static_cast<uint32_t>(ends.size());
      ends.push_back(ends.back() + buffer.size);
      return 0;
    }
    case DRM_IOCTL_XE_GEM_MMAP_OFFSET: {
      auto& mapping = *static_cast<drm_xe_gem_mmap_offset*>(argument);
      mapping.offset = ends.at(mapping.handle - 1);
      return 0;
    }
    case DRM_IOCTL_GET_CAP:
      static_cast<drm_get_cap*>(argument)->value = 1;
      return 0;
    case DRM_IOCTL_SYNCOBJ_CREATE:
      static_cast<drm_syncobj_create*>(argument)->handle = 1;
      return 0;
    case DRM_IOCTL_XE_VM_CREATE:
      static_cast<drm_xe_vm_create*>(argument)->vm_id = 1;
      return 0;
    case DRM_IOCTL_XE_EXEC_QUEUE_CREATE:
      static_cast<drm_xe_exec_queue_create*>(argument)->exec_queue_id = 1;
      return 0;
    case DRM_IOCTL_XE_OBSERVATION:
      return ENODEV;
    default:
      return 0;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): these replace
// libdrm's.
extern "C" {

int drmGetDevices2(uint32_t /*flags*/, drmDevicePtr* devices, int count) {
  if (devices != nullptr && count > 0) *devices = &gpu().device;
  return 1;
}

int drmGetDevice2(int /*file*/, uint32_t /*flags*/, drmDevicePtr* device) {
  *device = &gpu().device;
  return 0;
}

drmVersionPtr drmGetVersion(int /*file*/) {
  static std::string name = "xe";
  static drmVersion version{1, 1, 0, 2, name.data(), 2, name.data(), 2, name.data()};
  return &version;
}

void drmFreeDevice(drmDevicePtr* /*device*/) {}
void drmFreeDevices(drmDevicePtr* /*devices*/, int /*count*/) {}
void drmFreeVersion(drmVersionPtr /*version*/) {}

int ioctl(int file, unsigned long request,
          ...) noexcept {  // NOLINT(google-runtime-int, modernize-avoid-variadic-functions)
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
  const int error = handle(static_cast<uint32_t>(request), argument);
  if (error != 0) errno = error;
  return error == 0 ? 0 : -1;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
