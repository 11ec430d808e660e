// A file's bytes in blocks, inflated if it is gzipped, whatever its name. Each block is read on
// another thread while the one before it is in use.
#pragma once

#include <zlib.h>

#include <future>
#include <memory>
#include <string>
#include <string_view>

namespace idlescope::tools {

class byte_source {
 public:
  /// "-" is standard input.
  explicit byte_source(const std::string& path);

  /// The first block, which `next` then returns too.
  std::string_view start() const { return current_.bytes; }

  /// Valid until the next call; empty at the end.
  std::string_view next();

  bool is_gzipped() const { return gzipped_; }

  /// The gzip stream stopped before its end.
  bool is_cut_off() const { return current_.cut_off; }

 private:
  static constexpr size_t block_size = size_t{1} << 19;

  struct block {
    std::string_view bytes;
    bool cut_off = false;
  };

  block read_into(char* memory);

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::unique_ptr<char[]> memory_{new char[2 * block_size]};
  block current_;
  std::future<block> ahead_;  ///< Last, so that its thread ends before the file is closed.
  bool gzipped_ = false, started_ = false;
};

}  // namespace idlescope::tools
