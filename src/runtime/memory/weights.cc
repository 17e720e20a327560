#include "runtime/memory/weights.h"

#include <algorithm>
#include <utility>

#include "gpu/hash.h"
#include "ir/error.h"
#include "runtime/run/replay.h"
#include "runtime/run/run_scope.h"

namespace ortvk::runtime {
namespace {

/// Weights up to this size are mostly shapes and scalars. They stay on the host, and go to the device when needed.
constexpr size_t kSmallBytes = 256;
constexpr int64_t kBatchBytes = 64 << 20;
constexpr int64_t kLeastTwinBytes = 1 << 20;

ir::Hash key_of(std::span<const std::byte> bytes) {
  const gpu::Digest digest = gpu::digest(bytes);
  return {digest.low, digest.high};
}

}  // namespace

Weights::~Weights() {
  for (auto& [key, entry] : entries_) hold(entry, nullptr);
}

void Weights::hold(Entry& entry, std::shared_ptr<gpu::Buffer> buffer) {
  const int64_t own = entry.borrowed ? 0 : entry.bytes;
  context_.report->add_weight_bytes((buffer ? own : 0) - (entry.buffer ? own : 0));
  entry.buffer = std::move(buffer);
}

ir::Hash Weights::add(const ops::Initializer& initializer) {
  const ir::Shape shape(initializer.shape.begin(), initializer.shape.end());
  const int64_t elements = ir::product(shape).offset();
  const auto refuse = [&](int64_t limit, const char* unit) {
    fail("the weight '", initializer.name, "' is a tensor of ", initializer.type, shape, ", and the limit is ", limit,
         unit);
  };
  if (elements > ir::kMaxElements) refuse(ir::kMaxElements, " elements");
  const int64_t expected = byte_size(initializer.type, elements);
  const int64_t most = context_.traits.capabilities.max_allocation;
  if (expected > most) refuse(most, " bytes, the most that one buffer of this device holds");
  const std::span<const std::byte> bytes = initializer.bytes();
  if (std::ssize(bytes) != expected) {
    fail("the weight '", initializer.name, "' has ", bytes.size(), " bytes, but its shape ", shape, " needs ",
         expected);
  }
  const ir::Hash key = key_of(bytes);
  const auto [entry, is_new] = entries_.try_emplace(key, Entry{.bytes = expected, .given = true});
  if (is_new && bytes.size() <= kSmallBytes) {
    entry->second.host.assign(bytes.begin(), bytes.end());
  } else if (is_new) {
    hold(entry->second, context_.memory->allocate(expected));
    RunScope::after_wait(context_.device, context_.device->queue().upload(whole(entry->second.buffer), bytes.data()),
                         {});
  }
  return key;
}

const std::shared_ptr<gpu::Buffer>& Weights::buffer_of(const ir::Hash& key) {
  Entry& entry = entries_.at(key);
  if (entry.buffer) return entry.buffer;
  if (entry.host.empty() && entry.bytes > 0) {
    if (!entry.recipe) fail("internal error: a weight is needed that was dropped");
    hold(entry, compute(*entry.recipe).front());
  } else {
    const auto buffer = context_.memory->allocate(entry.bytes);
    context_.device->queue().upload(whole(buffer), entry.host.data());
    hold(entry, buffer);
  }
  return entry.buffer;
}

void Weights::copy_to_host(const ir::Hash& key) {
  Entry& entry = entries_.at(key);
  if (!entry.host.empty()) return;
  std::vector<std::byte> bytes(static_cast<size_t>(entry.bytes));
  const gpu::Download download{whole(buffer_of(key)), bytes.data()};
  context_.device->queue().download({&download, 1}, false);
  entry.host = std::move(bytes);
}

ir::Scalar Weights::element(const ir::Hash& key, ir::DType type, int64_t position) {
  copy_to_host(key);
  return read_element(entries_.at(key).host, type, position);
}

WeightBuffers Weights::buffers_of(const ir::Graph& graph) {
  WeightBuffers buffers;
  for (const ir::ValueId value : graph.order()) {
    if (const auto* constant = std::get_if<ir::Constant>(&graph[value].op)) buffers[value] = buffer_of(constant->key);
  }
  return buffers;
}

std::vector<std::shared_ptr<gpu::Buffer>> Weights::compute(ir::Graph graph) {
  Context quiet = context_;
  quiet.options.debug.drop_barrier.reset();
  quiet.options.debug.shorten.reset();
  quiet.options.keep_scratch = false;
  WeightBuffers sources = buffers_of(graph);
  return compute_once(quiet, std::make_shared<Schedule>(std::move(graph), quiet), std::move(sources));
}

WeightBuffers Weights::fold(ir::Graph& graph) {
  const std::vector<passes::Foldable> foldable = passes::find_foldable(graph);
  const ir::Graph unfolded = graph;
  for (const auto& [value, key] : foldable) graph[value] = {graph[value].type, graph[value].shape, ir::Constant{key}};
  ir::HashSet in_use;
  for (const ir::ValueId value : graph.order()) {
    if (const auto* constant = std::get_if<ir::Constant>(&graph[value].op)) in_use.insert(constant->key);
  }

  // In batches, after each of which the originals go, so that packing never holds much of a model twice.
  std::vector<passes::Foldable> batch;
  int64_t batch_bytes = 0;
  ir::HashSet planned;
  for (const passes::Foldable& candidate : foldable) {
    if (entries_.contains(candidate.key) || !planned.insert(candidate.key).second) continue;
    batch.push_back(candidate);
    batch_bytes += byte_size(graph[candidate.value].type, ir::product(graph[candidate.value].shape).offset());
    if (batch_bytes < kBatchBytes) continue;
    fold_batch(unfolded, std::exchange(batch, {}), in_use);
    batch_bytes = 0;
    drop_packed(graph, in_use);
    context_.device->trim();
  }
  if (!batch.empty()) fold_batch(unfolded, batch, in_use);
  WeightBuffers needed = buffers_of(graph);
  drop_packed(graph, in_use);
  if (!batch.empty()) context_.device->trim();
  return needed;
}

void Weights::fold_batch(const ir::Graph& graph, std::span<const passes::Foldable> batch, const ir::HashSet& in_use) {
  std::vector<ir::ValueId> roots;
  for (const passes::Foldable& candidate : batch) roots.push_back(candidate.value);
  const auto buffers = compute(passes::extract(graph, roots));
  for (size_t i = 0; i < batch.size(); ++i) {
    const std::shared_ptr<gpu::Buffer> twin = find_twin(buffers[i], in_use);
    Entry& entry = entries_[batch[i].key];
    entry.bytes = buffers[i]->size();
    entry.borrowed = twin != nullptr;
    hold(entry, twin ? twin : buffers[i]);
  }
}

std::shared_ptr<gpu::Buffer> Weights::find_twin(const std::shared_ptr<gpu::Buffer>& computed,
                                                const ir::HashSet& in_use) {
  const auto may_be_twin = [&](const ir::Hash& key) {
    const auto entry = entries_.find(key);
    return entry != entries_.end() && entry->second.given && entry->second.bytes == computed->size();
  };
  if (computed->size() < kLeastTwinBytes || std::ranges::none_of(in_use, may_be_twin)) return nullptr;
  std::vector<std::byte> bytes(static_cast<size_t>(computed->size()));
  const gpu::Download download{whole(computed), bytes.data()};
  context_.device->queue().download({&download, 1}, false);
  const ir::Hash key = key_of(bytes);
  return in_use.contains(key) && may_be_twin(key) ? buffer_of(key) : nullptr;
}

void Weights::drop_packed(const ir::Graph& graph, const ir::HashSet& in_use) {
  for (const auto& [source, rebuilt, exact] : graph.inverses) {
    const ir::Hash key = std::get<ir::Constant>(graph[source].op).key;
    const auto* packed = std::get_if<ir::Constant>(&graph[graph[rebuilt].operands().front()].op);
    if (in_use.contains(key) || packed == nullptr || !in_use.contains(packed->key) || !entries_.contains(packed->key)) {
      continue;
    }
    Entry& entry = entries_.at(key);
    if (exact && !entry.recipe) entry.recipe = passes::extract(graph, {&rebuilt, 1});
    if (!entry.recipe && keeps_originals_) copy_to_host(key);
    hold(entry, nullptr);
  }
}

}  // namespace ortvk::runtime
