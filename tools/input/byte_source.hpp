// A file's bytes in blocks, inflated if it is gzipped, whatever its name.
#pragma once

#include <zlib.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace idlescope::tools {

class byte_source {
 public:
  /// "-" is standard input.
  explicit byte_source(const std::string& path);

  /// The first block, which `next` then returns too.
  std::string_view start() const { return {block_.data(), size_}; }

  /// Valid until the next call; empty at the end.
  std::string_view next();

  bool is_gzipped() const { return gzdirect(file_.get()) == 0; }

  /// The gzip stream stopped before its end.
  bool is_cut_off() const { return cut_off_; }

 private:
  void fill();

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::vector<char> block_;
  size_t size_ = 0;
  bool started_ = false, cut_off_ = false;
};

}  // namespace idlescope::tools
