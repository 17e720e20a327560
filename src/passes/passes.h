// The passes, in the order in which `optimize` runs them.
#pragma once

#include <cstdint>

#include "gpu/adapter/capabilities.h"
#include "gpu/adapter/tuning.h"
#include "ir/graph.h"

namespace ortvk::passes {

struct Settings {
  gpu::Tuning tuning;
  gpu::Fusion fusion = gpu::Fusion::kAll;
  bool half_products = false;  ///< Whether float32 products may round their operands to float16.
  bool tf32_products = false;  ///< Whether they need only TF32's bits of them.
  bool half_sums = false;      ///< Whether products of float16 may sum in it, for short runs.
  bool matrices = false;       ///< Whether products of float16 run on matrix hardware.
  gpu::ByteDots byte_dots = gpu::ByteDots::kNone;
  bool rounds_activations = true;  ///< Where a product allows it.
  bool paired_weights = false;     ///< Whether float16 products load their weights straight into matrices.
  int64_t widest_attention = 0;    ///< The most features that the attention kernel takes on this device.

  [[nodiscard]] bool fits_attention(int64_t features) const { return features > 0 && features <= widest_attention; }
};

/// Afterwards each output is a computed node of its own.
void optimize(ir::Graph& graph, const Settings& settings);

/// Fails if an axis or a sum is too long for a shader's 32-bit index. It comes first, since the limit on stored tensors
/// misses those that are fused away.
void check_index_range(const ir::Graph& graph);

/// Turns each attention that the device's kernels cannot take into products and a softmax.
void spell_wide_attention(ir::Graph& graph, const Settings& settings);

/// Folds views into their readers, and stores each map and reduction in the order in which its data arrives. This is
/// how the transposes around convolutions cancel, and channels stay last between them.
void choose_layouts(ir::Graph& graph);

/// Joins reductions over rows with the maps that use them, in whatever way a norm or a softmax was spelled.
void recognize_rows(ir::Graph& graph, const Settings& settings);

/// Joins a product, a softmax and a second product.
void recognize_attention(ir::Graph& graph, const Settings& settings);

/// Turns a product of two dequantised tensors into an exact one of their bytes, which the epilogue scales.
void recognize_integer_products(ir::Graph& graph, const Settings& settings);

/// Joins maps to one another, then to the primitives before them, then to those after them.
void fuse(ir::Graph& graph, const Settings& settings);

/// Lets a node write straight to the output that only reshapes it, and copies outputs that no node of their own writes.
void place_outputs(ir::Graph& graph);

/// Decides which products round their operands to float16, and how intermediate floats are stored.
void choose_precision(ir::Graph& graph, const Settings& settings);

/// Lays an attention's masks and biases along its keys, in lines of whole loads.
void lay_masks(ir::Graph& graph, const Settings& settings);

/// Gives each product's weights the one layout that its kernels read.
void pack_weights(ir::Graph& graph, const Settings& settings);

/// Makes one product of those that give an attention its queries, keys and values from the same rows.
void join_projections(ir::Graph& graph, const Settings& settings);

/// Lays quantised weights along their sums, and says of each product's weight how it lies, if a GEMV can stream it.
void choose_formats(ir::Graph& graph, const Settings& settings);

/// Rounds many rows to bytes where their product allows that, and would otherwise run on floats without matrices.
void quantize_activations(ir::Graph& graph, const Settings& settings);

/// Joins a product of a few rows with the norm before it, and with the other half of a gated unit.
void fuse_gemv(ir::Graph& graph, const Settings& settings);

/// Finds the sums of a decoder's mask, whose length changes with every token.
void mark_late_sums(ir::Graph& graph);

}  // namespace ortvk::passes
