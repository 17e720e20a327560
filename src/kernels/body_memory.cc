// The part of Body that joins neighbouring loads and stores into wide ones.
#include <algorithm>

#include "ir/error.h"
#include "ir/polynomial.h"
#include "ir/rewrite.h"
#include "kernels/body.h"
#include "kernels/syntax.h"

namespace ortvk::kernels {

using ir::DType;
using ir::Expr;
using ir::Size;

namespace {

constexpr int kWidestAccessBits = 128;

}  // namespace

size_t Body::Runs::add(ir::ValueId buffer, const Size& position, const Expr& active, const Expr& element) {
  const Size base = position - position.offset();
  const auto [entry, is_new] = numbers.try_emplace(base.hash().add(buffer).add(active.hash()), list.size());
  if (is_new) list.push_back({buffer, base, active, {}});
  list[entry->second].elements.emplace(position.offset(), element);
  return entry->second;
}

void Body::gather_loads(const Expr& expr) {
  for (const Expr& load : ir::loads_in(expr)) {
    if (places_.contains(load.hash())) continue;
    const Size position = ir::flatten(load->sizes, shader_.storage_of(load->id).shape);
    places_.emplace(load.hash(), Place{loads_.add(load->id, position, load.operand(0), load), position.offset()});
  }
}

Body::Access Body::access_of(const Run& run, int64_t offset) const {
  for (int64_t width = kWidestAccessBits / bits(shader_.storage_of(run.buffer).type); width > 1; width /= 2) {
    const int64_t first = ir::floor_divide(offset, width) * width;
    const auto present = std::distance(run.elements.lower_bound(first), run.elements.lower_bound(first + width));
    if (present == width && is_multiple(run.base, width)) return {first, width};
  }
  return {offset, 1};
}

/// The function's suffix and first two arguments.
std::string Body::address_of(const Run& run, const Access& access, bool written) {
  const DType type = shader_.storage_of(run.buffer).type;
  shader_.note_type(type);
  const int64_t access_bits = access.width * bits(type);
  const int64_t lowest = ir::floor_divide(run.elements.begin()->first, access.width) * access.width;
  // A 32-bit index might wrap, so only distances from a 64-bit address become part of the instruction.
  if (run.active.is(1) && access_bits >= 8 && run.elements.rbegin()->first >= lowest + access.width) {
    const ir::Hash key = (run.base + lowest).hash().add(run.buffer).add(access.width).add(written);
    if (!names_.contains(key)) {
      const std::string first = emit((run.base + lowest) / access.width);
      declare(key, "uint64_t",
              cat("ADVANCED(", shader_.buffer(run.buffer, written), ", ", first, ", ", access_bits / 8, ")"));
    }
    return cat(access_bits, "(", names_.at(key), ", ", (access.first - lowest) / access.width);
  }
  std::string index = emit((run.base + access.first) / access.width);
  // lavapipe performs a load whose address is the same in all lanes even in a branch that none of them takes.
  if (!written && !run.active.is(1)) index = cat(emit(run.active), " ? ", index, " : 0");
  return cat(access_bits, "(", shader_.buffer(run.buffer, written), ", ", index);
}

std::string Body::raw_load(const Run& run, const Access& access) {
  const ir::Hash key = (run.base + access.first).hash().add(run.buffer).add(run.active.hash()).add(access.width);
  if (const auto known = names_.find(key); known != names_.end()) return known->second;
  const std::string load = cat("load_", address_of(run, access, false), ")");
  return declare(key, "uvec4", run.active.is(1) ? load : cat(emit(run.active), " ? ", load, " : uvec4(0)"));
}

std::string Body::emit_load(const Expr& load) {
  const Place place = places_.at(load.hash());
  const Run& run = loads_.list[place.run];
  const Access access = access_of(run, place.offset);
  return glsl_decode(shader_.storage_of(run.buffer).type, raw_load(run, access), place.offset - access.first);
}

std::string Body::emit_packed(DType type, std::span<const Expr> values) {
  const auto is_stored_as_is = [&](size_t lane) {
    const auto first = places_.find(values.front().hash());
    const auto own = places_.find(values[lane].hash());
    return first != places_.end() && own != places_.end() && own->second.run == first->second.run &&
           own->second.offset == first->second.offset + static_cast<int64_t>(lane);
  };
  bool as_is = true;
  for (size_t lane = 0; lane < values.size(); ++lane) as_is &= is_stored_as_is(lane);
  if (as_is) {
    const Place place = places_.at(values.front().hash());
    const Run& run = loads_.list[place.run];
    const Access access = access_of(run, place.offset);
    const bool whole = access.first == place.offset && access.width == static_cast<int64_t>(values.size());
    if (whole && shader_.storage_of(run.buffer).type == type) return raw_load(run, access);
  }
  if (bits(type) == 8 && std::ranges::all_of(values, [&](const Expr& value) { return same(value, values.front()); })) {
    return cat("uvec4(encode_", type, "(", emit(values.front()), ") * 0x01010101u)");
  }
  std::vector<std::string> elements;
  for (const Expr& value : values) elements.push_back(emit(value));
  return glsl_encode(type, elements);
}

std::string Body::emit_bits(const Expr& first_load) {
  const Place place = places_.at(first_load.hash());
  const Run& run = loads_.list[place.run];
  const Access access = access_of(run, place.offset);
  const int64_t bit = (place.offset - access.first) * bits(shader_.storage_of(run.buffer).type);
  return cat(raw_load(run, access), "[", bit / 32, "] >> ", bit % 32);
}

void Body::emit_stores(const Run& run) {
  const DType type = shader_.storage_of(run.buffer).type;
  std::string condition = store_condition_.empty() ? "" : cat("if (", store_condition_, ") ");
  if (!run.active.is(1)) condition += cat("if (", emit(run.active), ") ");
  for (auto element = run.elements.begin(); element != run.elements.end();) {
    const Access access = access_of(run, element->first);
    if (access.width * bits(type) < 8) fail("internal error: a store of part of a byte");
    std::vector<std::string> values;
    for (int64_t lane = 0; lane < access.width; ++lane) values.push_back(emit((element++)->second));
    const std::string address = address_of(run, access, true);
    text_ += cat("  ", condition, "store_", address, ", ", glsl_encode(type, values), ");\n");
  }
}

}  // namespace ortvk::kernels
