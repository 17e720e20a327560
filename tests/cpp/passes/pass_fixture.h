// Runs a pass from a printed graph to a printed graph.
#pragma once

#include <gtest/gtest.h>

#include <concepts>
#include <string>

#include "graph_parser.h"
#include "ir/trace.h"
#include "passes/passes.h"

namespace ortvk::passes {

class PassTest : public testing::Test {
 protected:
  /// On the first run, s0 is 2 and s1 is 100.
  PassTest() {
    for (const int value : {2, 100}) trace.add_symbol(value, {0, ir::kMaxElements});
  }

  /// Starts with a new line, as a raw string does.
  template <class... Passes>
  std::string after(const std::string& text, Passes... passes) {
    ir::Graph graph = parse_graph(text);
    (run(graph, passes), ...);
    return "\n" + to_string(graph);
  }

  template <class Pass>
  void expect_left_alone(const std::string& text, Pass pass) {
    EXPECT_EQ(after(text, pass), after(text));
  }

  /// The text with the first `from` replaced, for a graph that almost matches.
  static std::string but(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
  }

  ir::Trace trace;
  Settings settings{.widest_attention = 64};

 private:
  template <class Pass>
  void run(ir::Graph& graph, Pass pass) const {
    if constexpr (std::invocable<Pass, ir::Graph&>) {
      pass(graph);
    } else {
      pass(graph, settings);
    }
  }
};

}  // namespace ortvk::passes
