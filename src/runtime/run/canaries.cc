#include "runtime/run/canaries.h"

#include <array>
#include <bit>
#include <map>
#include <tuple>

#include "ir/error.h"

namespace ortvk::runtime {
namespace {

/// NaN as float32, float16 and bfloat16. It differs between tensors, since an overrun may copy one canary to another.
uint32_t word_of(size_t tensor) { return (0x7F81U + static_cast<uint32_t>(tensor % 126)) * 0x10001U; }

/// The canaries before and after.
std::array<gpu::Slice, 2> sides_of(const gpu::Slice& tensor) {
  return {{{tensor.buffer, tensor.offset - Canaries::kBytes, Canaries::kBytes},
           {tensor.buffer, tensor.offset + tensor.size, Canaries::kBytes}}};
}

std::string describe(const ir::Graph& graph, const Step& step) {
  const int origin = graph[step.value].origin;
  if (origin < 0) return step.dispatch->label;
  return cat(step.dispatch->label, " of node '", graph.origins[static_cast<size_t>(origin)].name, "'");
}

}  // namespace

void Canaries::surround(gpu::Queue& queue, const gpu::Slice& tensor, std::string writers) {
  queue.fill({tensor.buffer, tensor.offset - kBytes, tensor.size + 2 * kBytes}, word_of(watched_.size()));
  watched_.push_back({tensor, std::move(writers)});
}

std::vector<gpu::Slice> Canaries::surround(const Context& context, const Plan& plan, const ir::Graph& graph,
                                           const Scratch& scratch, std::span<const gpu::Slice> boundary) {
  std::map<std::tuple<Region::Kind, size_t, int64_t, int64_t>, std::string> written;
  for (const Step& step : plan.steps) {
    for (const auto& [kind, index, offset, bytes, is_written] : step.regions) {
      const bool is_output = kind == Region::Kind::kBoundary && index >= plan.reads_input.size();
      if (!is_written || bytes == 0 || !(is_output || kind == Region::Kind::kScratch)) continue;
      std::string& writers = written[{kind, index, offset, bytes}];
      if (const std::string own = describe(graph, step); !writers.ends_with(own)) {
        writers += cat(writers.empty() ? "" : " or ", own);
      }
    }
  }
  std::vector<gpu::Slice> slices(boundary.begin(), boundary.end());
  for (auto& [place, writers] : written) {
    const auto [kind, index, offset, bytes] = place;
    gpu::Slice tensor;
    if (kind == Region::Kind::kScratch) {
      tensor = {scratch.blocks[index], offset, bytes};
    } else {
      tensor =
          slices[index] = {context.device->allocate(boundary[index].size + 2 * kBytes), kBytes, boundary[index].size};
      stand_ins_.emplace_back(boundary[index], tensor);
    }
    if (context.options.debug.shorten == std::ssize(watched_)) --tensor.size;
    surround(context.device->queue(), tensor, std::move(writers));
  }
  return slices;
}

gpu::Ticket Canaries::collect(gpu::Device& device) {
  gpu::Queue& queue = device.queue();
  for (const auto& [output, stand_in] : stand_ins_) queue.copy(output, stand_in);
  collected_ = device.allocate(std::ssize(watched_) * 2 * kBytes, gpu::Placement::kDownload);
  gpu::Slice to{collected_, 0, kBytes};
  for (const Watched& watched : watched_) {
    for (const gpu::Slice& side : sides_of(watched.tensor)) {
      queue.copy(to, side);
      to.offset += kBytes;
    }
  }
  return queue.latest();
}

void Canaries::check() const {
  const std::byte* found = collected_->mapped();
  for (size_t i = 0; i < watched_.size(); ++i) {
    const auto& [tensor, writers] = watched_[i];
    const auto wanted = std::bit_cast<std::array<std::byte, 4>>(word_of(i));
    for (const gpu::Slice& side : sides_of(tensor)) {
      for (int64_t at = side.offset; at < side.offset + side.size; ++at) {
        if (*found++ == wanted.at(static_cast<size_t>(at) % wanted.size())) continue;
        fail("internal error: a canary was overwritten at byte ", at - tensor.offset, " of a tensor of ", tensor.size,
             " bytes, which is written by ", writers);
      }
    }
  }
}

}  // namespace ortvk::runtime
