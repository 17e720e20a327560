#include "passes/passes.h"

namespace ortvk::passes {

void optimize(ir::Graph& graph, const Settings& settings) {
  check_index_range(graph);
  spell_wide_attention(graph, settings);
  choose_layouts(graph);
  recognize_rows(graph, settings);
  recognize_attention(graph, settings);
  fuse(graph, settings);
  place_outputs(graph);
  choose_precision(graph, settings);
  pack_weights(graph, settings);
  choose_formats(graph, settings);
  fuse_gemv(graph, settings);
  mark_late_sums(graph);
}

}  // namespace ortvk::passes
