// Finds the one profiler of a process, whichever shared objects include the header and however they
// were linked or loaded. Symbols cannot do that, so each module that holds an engine carries an
// ELF note with the address of its entry function, and the first in load order wins.
// Needs no C++ library.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(hidden)
namespace idlescope::detail {

/// The note's type. Raise it, here and in engine/entry.hpp, with any change to record/abi.hpp or to
/// a summary's fields: modules of different releases then keep out of each other's way.
inline constexpr uint32_t engine_abi = 1;

struct engine_note {
  ElfW(Nhdr) header;
  char owner[12];
  int32_t entry_offset;  ///< From this field.
};

struct found_engine {
  const char* entry = nullptr;
  char module[4096] = {};  ///< A copy: the module may be unloaded before it is pinned.
};

inline int search_module(dl_phdr_info* module, size_t /*size*/, void* result) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const auto& segment = module->dlpi_phdr[i];
    if (segment.p_type != PT_NOTE || segment.p_align > 4) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
    const char* at = reinterpret_cast<const char*>(module->dlpi_addr + segment.p_vaddr);
    for (const char* end = at + segment.p_memsz; at + sizeof(engine_note) <= end;) {
      engine_note note;
      memcpy(&note, at, sizeof note);
      if (note.header.n_type == engine_abi && memcmp(note.owner, "idlescope", 10) == 0) {
        auto& found = *static_cast<found_engine*>(result);
        found.entry = at + sizeof note - sizeof note.entry_offset + note.entry_offset;
        strncpy(found.module, module->dlpi_name, sizeof found.module - 1);
        return 1;
      }
      at += sizeof note.header + ((note.header.n_namesz + 3) & ~3U) +
            ((note.header.n_descsz + 3) & ~3U);
    }
  }
  return 0;
}

/// The entry function of the process's engine, or null. Its module stays loaded from now on.
inline const void* find_engine_entry() noexcept {
  for (int attempt = 0; attempt < 100; ++attempt) {
    found_engine found;
    dl_iterate_phdr(search_module, &found);
    if (found.module[0] == '\0') return found.entry;  // None, or the executable's.
    if (dlopen(found.module, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) continue;
    // Another thread may have unloaded and reloaded the module since the search.
    found_engine pinned;
    dl_iterate_phdr(search_module, &pinned);
    if (strcmp(pinned.module, found.module) == 0) return pinned.entry;
  }
  return nullptr;
}

}  // namespace idlescope::detail
#pragma GCC visibility pop
