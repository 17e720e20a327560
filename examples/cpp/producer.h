// Stands for a renderer or a video decoder: a Vulkan program with a device of its own, which draws frames into memory
// that it shares, and reads results from there.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

class Producer {
 public:
  /// Opens the GPU with that UUID, and allocates at least `bytes` to share.
  Producer(const std::string& uuid, uint64_t bytes, bool shares_timeline);
  ~Producer();

  /// Of the whole allocation.
  [[nodiscard]] uint64_t size() const;
  /// File descriptors, which the caller closes.
  [[nodiscard]] int export_memory() const;
  [[nodiscard]] int export_timeline() const;

  /// Starts to fill the first `bytes` with a value. The timeline reaches `done` when that has ended.
  void draw(uint64_t bytes, float value, uint64_t done);
  /// Copies floats out of the memory once the timeline has reached `ready`.
  std::vector<float> read(uint64_t offset, uint64_t count, uint64_t ready);

  /// For a timeline that is not shared.
  void wait_on_host(uint64_t value) const;
  void signal_on_host(uint64_t value) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};
