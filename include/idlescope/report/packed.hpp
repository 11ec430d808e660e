// A summary as plain bytes, to cross into a module that may use another standard library.
// Both ends are the same release, so nothing is named or checked.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "../model/fields.hpp"

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Appends to `output` or, if that is null, consumes `input`.
class byte_codec final : public field_visitor {
 public:
  byte_codec(std::string* output, std::string_view input) : output_(output), input_(input) {}

  void integer(const char* /*name*/, int64_t& value) override { transfer(&value, sizeof value); }
  void real(const char* /*name*/, double& value) override { transfer(&value, sizeof value); }
  void flag(const char* /*name*/, bool& value) override { transfer(&value, sizeof value); }
  void text(const char* name, std::string& value) override {
    value.resize(begin_list(name, value.size()));
    transfer(value.data(), value.size());
  }
  bool present(const char* name, bool has_value) override {
    flag(name, has_value);
    return has_value;
  }
  void begin_object(const char* /*name*/) override {}
  void end_object() override {}
  size_t begin_list(const char* /*name*/, size_t size) override {
    transfer(&size, sizeof size);
    return size;
  }
  void end_list() override {}
  bool wants_histograms() const override { return true; }

  void whole(summary& run) {
    fields(*this, run);
    (*this)("lost", run.lost);
  }

 private:
  void transfer(void* value, size_t size) {
    if (output_ != nullptr) {
      output_->append(static_cast<const char*>(value), size);
    } else {
      std::memcpy(value, input_.data(), size);
      input_.remove_prefix(size);
    }
  }

  std::string* output_;
  std::string_view input_;
};

inline std::string pack(summary run) {
  std::string packed;
  byte_codec(&packed, {}).whole(run);
  return packed;
}

inline summary unpack(std::string_view packed) {
  summary run;
  byte_codec(nullptr, packed).whole(run);
  return run;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop
