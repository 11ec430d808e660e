#include "json_value.hpp"

#include <algorithm>
#include <charconv>

namespace idlescope::tools {

std::optional<int64_t> parse_decimal(std::string_view text, int places) {
  const bool negative = !text.empty() && text[0] == '-';
  text.remove_prefix(negative ? 1 : 0);
  int64_t exponent = 0;
  const auto mark = static_cast<size_t>(
      std::find_if(text.begin(), text.end(), [](char c) { return (c | 0x20) == 'e'; }) -
      text.begin());
  if (mark < text.size()) {
    const char* first = text.data() + mark + (text.substr(mark + 1, 1) == "+" ? 2 : 1);
    const auto [end, error] = std::from_chars(first, text.data() + text.size(), exponent);
    if (error != std::errc() || end != text.data() + text.size() || exponent > 400 ||
        exponent < -400)
      return std::nullopt;
    text = text.substr(0, mark);
  }
  const size_t point = std::min(text.find('.'), text.size());
  if (point == 0) return std::nullopt;
  int64_t wanted = static_cast<int64_t>(point) + places + exponent;  // Digits before the new point.
  int64_t value = 0;
  bool overflow = false;
  const auto shift_in = [&](int digit) {
    overflow = overflow || __builtin_mul_overflow(value, 10, &value) ||
               __builtin_add_overflow(value, digit, &value);
  };
  for (size_t i = 0; i < text.size(); ++i) {
    if (i == point) continue;
    const int digit = text[i] - '0';
    if (digit < 0 || digit > 9) return std::nullopt;
    if (wanted > 0) shift_in(digit);
    if (wanted-- == 0 && digit >= 5)
      overflow = overflow || __builtin_add_overflow(value, 1, &value);
  }
  for (; wanted > 0; --wanted) shift_in(0);
  return overflow ? std::nullopt : std::optional(negative ? -value : value);
}

}  // namespace idlescope::tools
