// Raw CUPTI buffers in a file, so that a real GPU's records can be decoded in a test.
//
// After a line "idlescope-cupti 1" come 64-bit words in the machine's order: CUPTI's version, the
// count of kernels, their total length, then three counted lists: bytes, each record's offset in
// them, and strings. A string is a key and counted bytes. The key is the pointer that a kernel's
// record held, or a function's domain times 65,536 plus its id.
#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

struct capture_file {
  uint64_t version = 0, kernels = 0, kernel_ns = 0;
  std::string bytes;
  std::vector<uint64_t> offsets;
  std::map<uint64_t, std::string> strings;

  static constexpr const char* magic = "idlescope-cupti 1";
  static uint64_t function_key(int domain, uint32_t id) {
    return static_cast<uint64_t>(domain) << 16 | id;
  }

  void save(const std::string& path) const {
    std::ofstream out(path, std::ios::binary);
    const auto word = [&](uint64_t value) {
      out.write(reinterpret_cast<const char*>(&value), sizeof value);
    };
    out << magic << '\n';
    for (const uint64_t value : {version, kernels, kernel_ns, uint64_t{bytes.size()}}) word(value);
    out << bytes;
    word(offsets.size());
    for (const uint64_t offset : offsets) word(offset);
    word(strings.size());
    for (const auto& [key, text] : strings) {
      word(key);
      word(text.size());
      out << text;
    }
    if (!out.flush()) throw std::runtime_error("cannot write " + path);
  }

  static capture_file load(const std::string& path) {
    std::ifstream in(path, std::ios::binary);
    in.exceptions(std::ios::failbit);
    const auto word = [&] {
      uint64_t value = 0;
      in.read(reinterpret_cast<char*>(&value), sizeof value);
      return value;
    };
    const auto text = [&] {
      std::string value(word(), '\0');
      in.read(value.data(), static_cast<std::streamsize>(value.size()));
      return value;
    };
    if (std::string line; std::getline(in, line) && line != magic)
      throw std::runtime_error(path + " is no capture");
    capture_file file{word(), word(), word(), text(), {}, {}};
    for (uint64_t count = word(); count > 0; --count) file.offsets.push_back(word());
    for (uint64_t count = word(); count > 0; --count) {
      const uint64_t key = word();
      file.strings[key] = text();
    }
    return file;
  }
};
