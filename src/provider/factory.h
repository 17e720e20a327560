// Offers the machine's Vulkan devices to the runtime under one provider name.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "provider/ort.h"

namespace ortvk::provider {

/// Where the runtime keeps the tensors that it passes to the provider.
enum class Residence : uint8_t { kDevice, kHost };

class Factory : public OrtEpFactory, public RuntimeBound {
 public:
  explicit Factory(Residence residence);

 private:
  void set_identity_callbacks();
  void set_memory_callbacks();
  [[nodiscard]] const char* name() const;
  size_t offer_devices(std::span<OrtEpDevice*> offers);

  Residence residence_;
  // The offers refer to these for as long as the library is registered.
  std::vector<Owned<OrtHardwareDevice>> hardware_;
  std::vector<Owned<OrtMemoryInfo>> memories_;
};

}  // namespace ortvk::provider
