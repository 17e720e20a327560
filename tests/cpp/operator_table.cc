// Prints the table of operators: domain, name, first and last version, inputs read and types, separated by tabs.
#include <iostream>

#include "ops/operator.h"
#include "ops/registry.h"

int main() {
  for (const ortvk::ops::Operator& row : ortvk::ops::operators()) {
    std::cout << row.domain << '\t' << row.name << '\t' << row.versions.first << '\t' << row.versions.last << '\t'
              << row.inputs << '\t';
    for (int i = 0; i < static_cast<int>(ortvk::ir::kDTypeCount); ++i) {
      const auto type = static_cast<ortvk::ir::DType>(i);
      if (row.types.contains(type)) std::cout << ortvk::cat(type, ' ');
    }
    std::cout << '\n';
  }
}
