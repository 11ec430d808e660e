#include "byte_source.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "input_error.hpp"

namespace idlescope::tools {

byte_source::byte_source(const std::string& path)
    : file_(path == "-" ? gzdopen(dup(STDIN_FILENO), "rb") : gzopen(path.c_str(), "rb"), gzclose),
      block_(size_t{1} << 17) {
  if (!file_) throw input_error(std::strerror(errno));
  gzbuffer(file_.get(), 1U << 15);
  fill();
}

std::string_view byte_source::next() {
  if (started_) fill();
  started_ = true;
  return start();
}

void byte_source::fill() {
  const int size = gzread(file_.get(), block_.data(), static_cast<unsigned>(block_.size()));
  int error = Z_OK;
  gzerror(file_.get(), &error);
  if (error == Z_ERRNO) throw input_error(std::strerror(errno));
  if (size < 0 && error != Z_BUF_ERROR) throw input_error("its gzip data is damaged");
  cut_off_ = cut_off_ || error == Z_BUF_ERROR;
  size_ = size > 0 ? static_cast<size_t>(size) : 0;
}

}  // namespace idlescope::tools
