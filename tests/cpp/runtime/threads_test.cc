// Threads that load, run and close models at once, as the provider drives the runtime. Made for the sanitizers.
#include <gmock/gmock.h>

#include <algorithm>
#include <thread>

#include "ir/error.h"
#include "runtime/executable.h"
#include "runtime/memory/tensor_memory.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

using ir::DType;

constexpr int64_t kWidth = 16;

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> pattern(int64_t count, int64_t seed) {
  std::vector<float> values;
  for (int64_t i = 0; i < count; ++i) values.push_back(static_cast<float>((i * i + seed * i + seed) % 7 - 3));
  return values;
}

/// The positions of what is positive in the picked rows of x times a weight. It has weights to pack, scratch memory, an
/// index to check and a shape that depends on data.
ops::Subgraph model(const std::vector<float>& weight) {
  const auto real = [](const char* name) { return ops::ValueInfo{name, DType::kF32}; };
  const ops::ValueInfo x{"x", DType::kF32, {{{-1, "rows"}, {kWidth}}}};
  const ops::ValueInfo picks{"picks", DType::kI64, std::vector<ops::Dimension>{{2}}};
  const ops::ValueInfo places{"places", DType::kI64};
  return {"model",
          {x, picks},
          {real("picked"), places},
          {{"w", DType::kF32, {kWidth, kWidth}, [&] { return std::as_bytes(std::span(weight)); }}},
          {{"multiply", "", "MatMul", 13, {x, real("w")}, {real("product")}},
           {"rectify", "", "Relu", 14, {real("product")}, {real("hidden")}},
           {"pick", "", "Gather", 13, {real("hidden"), picks}, {real("picked")}},
           {"find", "", "NonZero", 13, {real("picked")}, {places}}}};
}

class Session {
 public:
  Session(int64_t seed, std::optional<int64_t> limit)
      : weight_(pattern(kWidth * kWidth, seed)),
        memory_(std::make_shared<SessionMemory>(gpu::Device::open(0), limit)),
        executable_({memory_->device(),
                     memory_->device()->traits(),
                     {},
                     std::make_shared<Report>("", memory_->device(), 0),
                     memory_},
                    model(weight_)) {}

  /// Picks the first row and another. `x` comes from the device's allocator, and the results go to the host.
  void check(int64_t rows, int64_t other) const {
    const std::vector<float> x = pattern(rows * kWidth, rows);
    std::vector<int64_t> picks{0, other};
    std::vector<float> picked(2 * kWidth);
    std::vector<int64_t> places;
    const auto bytes = static_cast<int64_t>(x.size() * sizeof(float));
    const auto tensors = TensorMemory::of(0);
    RunScope::begin(false, memory_);
    const std::shared_ptr<void> handle(tensors->allocate(bytes), [&](void* pointer) { tensors->free(pointer); });
    tensors->upload(handle.get(), x.data(), bytes);
    const std::vector<Tensor> inputs{{DType::kF32, {rows, kWidth}, tensors->for_reading(handle.get(), bytes).slice},
                                     {DType::kI64, {2}, {}, picks.data()}};
    try {
      executable_.run(inputs, [&](size_t output, std::span<const int64_t> shape) {
        if (output == 0) return Tensor{DType::kF32, {2, kWidth}, {}, picked.data()};
        places.resize(static_cast<size_t>(shape[0] * shape[1]));
        return Tensor{DType::kI64, {shape[0], shape[1]}, {}, places.data()};
      });
    } catch (const Error&) {
      RunScope::end();
      throw;
    }
    RunScope::end();
    const std::vector<float> wanted = reference(x, picks);
    EXPECT_EQ(picked, wanted);
    EXPECT_EQ(std::ssize(places), 2 * std::ranges::count_if(wanted, [](float y) { return y > 0; }));
  }

  void shrink() const { memory_->shrink(); }

 private:
  [[nodiscard]] std::vector<float> reference(const std::vector<float>& x, const std::vector<int64_t>& picks) const {
    std::vector<float> result;
    for (const int64_t row : picks) {
      for (size_t column = 0; column < kWidth; ++column) {
        float sum = 0;
        for (size_t k = 0; k < kWidth; ++k)
          sum += x[static_cast<size_t>(row * kWidth) + k] * weight_[k * kWidth + column];
        result.push_back(std::max(sum, 0.0F));
      }
    }
    return result;
  }

  std::vector<float> weight_;
  std::shared_ptr<SessionMemory> memory_;
  Executable executable_;
};

void work(int thread, std::shared_ptr<const Session> session) {
  for (int step = 0; step < 24; ++step) {
    if (thread % 2 == 1 && step % 6 == 3) {
      session = std::make_shared<Session>(thread + step, step < 12 ? std::nullopt : std::optional<int64_t>(8 << 20));
    }
    // Now and then an input so large that it is waited for.
    const int64_t rows = (step + thread) % 17 == 0 ? 40000 : 2 + (7 * step + 3 * thread) % 23;
    if ((step + thread) % 5 == 0) {
      EXPECT_THAT([&] { session->check(rows, rows); }, testing::ThrowsMessage<Error>(testing::HasSubstr("'pick'")));
    }
    session->check(rows, rows - 1);
    if (step % 11 == thread) session->shrink();
  }
}

TEST(Threads, LoadRunFailAndCloseAtOnce) {
  const auto device = gpu::Device::open(0);
  const int64_t before = device->counters().used_bytes;
  {
    const auto shared = std::make_shared<const Session>(0, std::nullopt);
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int thread = 0; thread < 8; ++thread) threads.emplace_back(work, thread, shared);
  }
  EXPECT_LE(device->counters().used_bytes, before);
}

}  // namespace
}  // namespace ortvk::runtime
