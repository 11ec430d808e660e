// Files, with failures as values.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// Empty if it cannot be read.
[[gnu::noinline]] inline std::string read_file(const std::string& path) {
  std::string text;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return text;
  char block[4096];
  for (ssize_t size = 0; (size = read(file, block, sizeof block)) > 0;)
    text.append(block, static_cast<size_t>(size));
  close(file);
  return text;
}

inline std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  return names;
}

/// Returns 0 or an `errno` value.
inline int write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd writable{file, POLLOUT, 0};
      if (poll(&writable, 1, 1000) <= 0) return EAGAIN;
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

/// Does not wait for a pipe's reader.
inline int open_for_writing(const std::string& path, int mode) {
  return open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | mode, 0666);
}

inline int write_file(const std::string& path, std::string_view text, int mode) {
  const int file = open_for_writing(path, mode);
  if (file < 0) return errno;
  const int error = write_all(file, text);
  return close(file) != 0 && error == 0 ? errno : error;
}

/// A reader sees the old contents or the new, whenever the process dies. Devices, pipes and the
/// program's own streams are written to instead. Returns 0 or an `errno` value.
[[gnu::cold]] inline int replace_file(std::string path, std::string_view text) {
  struct stat status {};
  const bool is_stream = path.rfind("/dev/std", 0) == 0 || path.rfind("/dev/fd/", 0) == 0 ||
                         path.rfind("/proc/", 0) == 0;
  if (is_stream || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)))
    return write_file(path, text, O_APPEND);
  char target[PATH_MAX];
  if (realpath(path.c_str(), target) != nullptr) path = target;  // A link stays a link.
  const std::string draft = path + ".tmp" + std::to_string(getpid());
  int error = write_file(draft, text, O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (error == 0 && status.st_mode != 0) chmod(draft.c_str(), status.st_mode & 0777);
  if (error == 0 && rename(draft.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

/// So that a later change of directory does not move it.
inline std::string absolute_path(const std::string& path) {
  char directory[PATH_MAX];
  return path.empty() || path[0] == '/' || getcwd(directory, sizeof directory) == nullptr
             ? path
             : directory + ("/" + path);
}

inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline bool is_open(int file) { return fcntl(file, F_GETFD) != -1; }

inline bool wants_colour(int file) {
  return isatty(file) == 1 && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
}

}  // namespace idlescope::detail
#pragma GCC visibility pop
