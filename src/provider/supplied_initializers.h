// The values that `SessionOptions.add_initializer` puts in the place of a model's constants.
//
// The runtime applies them only after a provider has compiled, and has no function that reads them. But it refuses a
// name that was added before, which tells that there is one, and a session whose output is that constant then gives it.
#pragma once

#include <map>
#include <string>

#include "provider/ort.h"

namespace ortvk::provider {

class SuppliedInitializers {
 public:
  /// The config entry that marks such a session. This provider has nothing to do in it.
  static constexpr const char* kFetching = "onnxruntime_ep_vulkan.fetches_initializer";

  explicit SuppliedInitializers(const OrtSessionOptions* options);

  /// A copy of the value in host memory, or null if there is none. Fails unless it has the constant's type and shape.
  Owned<OrtValue> fetch(const OrtValueInfo* constant);

 private:
  bool has(const std::string& name);

  float nothing_ = 0;
  Owned<OrtValue> placeholder_;  ///< Added to `options_` under each name that has no value.
  Owned<OrtSessionOptions> options_;
  std::map<std::string, bool> known_;
};

}  // namespace ortvk::provider
