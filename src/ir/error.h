// The exception that every layer throws, and a helper that builds its message.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace ortvk {

/// A failure whose message is written for the user. The provider turns it into a status at the boundary.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

template <class Part>
void append(std::string& text, const Part& part) {
  if constexpr (std::is_convertible_v<Part, std::string_view> || std::is_same_v<Part, char>) {
    text += part;
  } else {
    using std::to_string;
    text += to_string(part);
  }
}

}  // namespace detail

/// Joins strings, numbers and anything that has a `to_string`.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw Error(cat(parts...));
}

}  // namespace ortvk
