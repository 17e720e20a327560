// A subgraph's constants on the device, and what is computed from them alone.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ops/model/node.h"
#include "passes/constants.h"
#include "runtime/context.h"
#include "runtime/planning/plan.h"

namespace ortvk::runtime {

/// Not thread-safe.
class Weights {
 public:
  explicit Weights(const Context& context) : context_(context) {}
  Weights(const Weights&) = delete;
  Weights& operator=(const Weights&) = delete;
  ~Weights();

  /// Says that the program whose weights are folded next is the last, so no other can need what packing has rounded.
  void expect_no_other_program() { keeps_originals_ = false; }

  /// Uploads the bytes, unless equal ones are there already.
  ir::Hash add(const ops::Initializer& initializer);

  ir::Scalar element(const ir::Hash& key, ir::DType type, int64_t position);

  /// Replaces what the graph computes from constants alone by new constants, each computed once for all programs, and
  /// returns the buffers of the constants that are left. Weights of which only a packed copy is needed are dropped.
  WeightBuffers fold(ir::Graph& graph);

 private:
  struct Entry {
    int64_t bytes = 0;
    bool given = false;                   ///< By the model, so that its key is the hash of its bytes.
    bool borrowed = false;                ///< Whether the buffer is another entry's.
    std::shared_ptr<gpu::Buffer> buffer;  ///< Null until a small weight is needed, and once a large one is dropped.
    std::vector<std::byte> host;      ///< Of a weight that is small, that the host has read, or that packing rounded.
    std::optional<ir::Graph> recipe;  ///< Its one output is the dropped weight.
  };

  const std::shared_ptr<gpu::Buffer>& buffer_of(const ir::Hash& key);
  void copy_to_host(const ir::Hash& key);
  WeightBuffers buffers_of(const ir::Graph& graph);
  void hold(Entry& entry, std::shared_ptr<gpu::Buffer> buffer);
  /// Runs a graph that has no inputs and no symbols.
  std::vector<std::shared_ptr<gpu::Buffer>> compute(ir::Graph graph);
  void fold_batch(const ir::Graph& graph, std::span<const passes::Foldable> batch, const ir::HashSet& in_use);
  /// A given weight with the same bytes, as an embedding table has with its packed transpose. Null if none is in use.
  std::shared_ptr<gpu::Buffer> find_twin(const std::shared_ptr<gpu::Buffer>& computed, const ir::HashSet& in_use);
  /// Lets go of the weights that are not in use, and whose packed copy is and has been computed.
  void drop_packed(const ir::Graph& graph, const ir::HashSet& in_use);

  const Context& context_;
  ir::HashMap<Entry> entries_;
  bool keeps_originals_ = true;
};

}  // namespace ortvk::runtime
