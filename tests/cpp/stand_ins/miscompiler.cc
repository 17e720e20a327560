// A driver with a fault: in every shader, the instruction whose opcode is MISCOMPILED gets wrong operands.
#include <span>
#include <string>
#include <vector>

#include "loader.h"

namespace {

constexpr size_t kHeaderWords = 5;
constexpr uint32_t kMatrixMultiplyAdd = 4459;
constexpr uint32_t kCopyObject = 83;
constexpr uint32_t kNoLine = 317;

/// The words are the opcode, the result's type, the result, and the operands.
void spoil(std::span<uint32_t> words) {
  if ((words[0] & 0xFFFFU) != kMatrixMultiplyAdd) {
    words[4] = words[3];
    return;
  }
  // The matrices differ in type, so the sum is left as it was.
  words[0] = 4U << 16U | kCopyObject;
  words[3] = words[5];
  for (uint32_t& word : words.subspan(4)) word = 1U << 16U | kNoLine;
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* given, const VkAllocationCallbacks* allocator,
                       VkShaderModule* module) {
  const uint64_t opcode = std::stoul(std::getenv("MISCOMPILED"));  // NOLINT(concurrency-mt-unsafe)
  std::vector<uint32_t> code(given->pCode, given->pCode + given->codeSize / sizeof(uint32_t));
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16U) {
    if ((code[at] & 0xFFFFU) == opcode) spoil(std::span(code).subspan(at, code[at] >> 16U));
  }
  VkShaderModuleCreateInfo info = *given;
  info.pCode = code.data();
  return STAND_IN_REAL(vkCreateShaderModule)(device, &info, allocator, module);
}

}  // namespace

const stand_in::Hooks& stand_in::hooks() {
  static const Hooks kHooks{STAND_IN_HOOK(vkCreateShaderModule, create_module)};
  return kHooks;
}
