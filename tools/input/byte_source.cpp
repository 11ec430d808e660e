#include "byte_source.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "input_error.hpp"

namespace idlescope::tools {

byte_source::byte_source(const std::string& path)
    : file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose) {
  if (!file_) throw input_error(std::strerror(errno));
  gzbuffer(file_.get(), 1U << 15);
  current_ = read_into(memory_.get());
  gzipped_ = gzdirect(file_.get()) == 0;
}

std::string_view byte_source::next() {
  if (started_) current_ = ahead_.valid() ? ahead_.get() : block{{}, current_.cut_off};
  started_ = true;
  if (current_.bytes.size() == block_size) {
    char* spare = memory_.get() + (current_.bytes.data() == memory_.get() ? block_size : 0);
    ahead_ = std::async(std::launch::async, &byte_source::read_into, this, spare);
  }
  return current_.bytes;
}

byte_source::block byte_source::read_into(char* memory) {
  const int size = gzread(file_.get(), memory, block_size);
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) throw input_error(std::strerror(errno));
  if (size < 0 && error != Z_BUF_ERROR) throw input_error("its gzip data is damaged");
  return {{memory, size > 0 ? static_cast<size_t>(size) : 0}, error == Z_BUF_ERROR};
}

}  // namespace idlescope::tools
