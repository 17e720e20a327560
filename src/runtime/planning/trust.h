// Whether a device's matrices and dot products give right results. Drivers have got them wrong.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace ortvk::runtime {

struct Context;

/// One session's view. A verdict holds for the process, and for later ones through the shader cache. Thread-safe.
class Trust {
 public:
  using Warn = std::function<void(const std::string&)>;

  explicit Trust(Warn warn = {}) : warn_(std::move(warn)) {}

  /// Whether a kernel's family is right. Nothing if it has not been checked on this device and driver.
  std::optional<bool> verdict(const Context& context, const std::string& family);

  /// What a check found: an empty text if all is well.
  struct Outcome {
    std::string problem;
    bool has_run = true;
  };
  /// Holds a small case against the portable kernel. It changes nothing, and may run on any thread.
  static Outcome check(const Context& context, const std::string& family);
  /// A check that could not run turns its family off for this session alone.
  void conclude(const Context& context, const std::string& family, const Outcome& outcome);

 private:
  bool adopt(const Context& context, const std::string& family, const std::string& problem);

  Warn warn_;
  std::mutex mutex_;
  std::map<std::string, bool> verdicts_;
};

}  // namespace ortvk::runtime
