// The only file that knows SQLite.
#include "nsight.hpp"

#include <sqlite3.h>

#include <map>
#include <memory>

#include "idlescope/model/name_pattern.hpp"
#include "idlescope/model/wording.hpp"
#include "input_error.hpp"
#include "kineto.hpp"

namespace idlescope::tools {
namespace {

using namespace detail;

class row {
 public:
  explicit row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t integer(int column) const { return sqlite3_column_int64(statement_, column); }
  std::string_view text(int column) const {
    const unsigned char* value = sqlite3_column_text(statement_, column);
    return value != nullptr ? reinterpret_cast<const char*>(value) : "";
  }

 private:
  sqlite3_stmt* statement_;
};

class database {
 public:
  database(const std::string& path, byte_source& source) {
    const bool on_disk = path != "-" && !source.is_gzipped();
    sqlite3* opened = nullptr;
    const int result =
        sqlite3_open_v2(on_disk ? path.c_str() : ":memory:", &opened,
                        on_disk ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(opened);
    check(result);
    if (on_disk) return;
    for (std::string_view block; !(block = source.next()).empty();) image_ += block;
    const auto size = static_cast<sqlite3_int64>(image_.size());
    check(sqlite3_deserialize(opened, "main", reinterpret_cast<unsigned char*>(image_.data()), size,
                              size, SQLITE_DESERIALIZE_READONLY));
  }

  template <class Receiver>
  void query(const std::string& sql, Receiver receive) const {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr));
    const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement(prepared,
                                                                          sqlite3_finalize);
    int result = SQLITE_OK;
    while ((result = sqlite3_step(prepared)) == SQLITE_ROW) receive(row(prepared));
    if (result != SQLITE_DONE) check(result);
  }

  bool has(const std::string& table) const {
    bool found = false;
    query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = '" + table + "'",
          [&](row /*any*/) { found = true; });
    return found;
  }

  /// Selects "start, end" and then `columns`, if the table is there.
  template <class Receiver>
  void each(const std::string& table, const std::string& columns, Receiver receive,
            const std::string& condition = "1") const {
    if (has(table))
      query(say("SELECT start, end - start, {} FROM {} WHERE {}", {columns, table, condition}),
            receive);
  }

 private:
  void check(int result) const {
    if (result != SQLITE_OK)
      throw input_error(say("it cannot be read as an Nsight Systems export: {}",
                            {sqlite3_errmsg(handle_.get())}));
  }

  std::string image_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

std::string string_of(const std::string& id) {
  return "(SELECT value FROM StringIds WHERE id = " + id + ")";
}

/// An export may hold several processes, each with its own correlation ids.
class identities {
 public:
  explicit identities(recording& run) : run_(run) {}

  /// A global id has the process above bit 24 and the thread below.
  thread_id thread(int64_t global) {
    return run_.thread(digits(global >> 24), digits(global & 0xFFFFFF));
  }

  uint32_t correlation(int64_t global, int64_t id) {
    if (id == 0) return 0;
    return numbers_.try_emplace({global >> 24, id}, static_cast<uint32_t>(numbers_.size() + 1))
        .first->second;
  }

 private:
  recording& run_;
  std::map<std::pair<int64_t, int64_t>, uint32_t> numbers_;
};

void read_operations(const database& file, identities& ids, recording& run) {
  const std::string common = "deviceId, globalPid, correlationId, ";
  const auto span = [&](const row& values) {
    return run.span(values.integer(0), values.integer(1));
  };
  const auto device = [](const row& values) { return static_cast<int32_t>(values.integer(2)); };
  const auto link = [&](const row& values) {
    return ids.correlation(values.integer(3), values.integer(4));
  };
  file.each("CUPTI_ACTIVITY_KIND_KERNEL",
            common + string_of("demangledName") + ", gridX * gridY * gridZ",
            [&](const row& values) {
              run.add_kernel(span(values), device(values), link(values), values.text(5),
                             values.integer(6));
            });
  const auto add_copy = [&](const row& values) {
    describe_copy(run.add_operation(span(values), device(values), link(values), work_kind::copy),
                  values.text(5), values.integer(6));
  };
  file.each("CUPTI_ACTIVITY_KIND_MEMSET", common + "'Memset', bytes", add_copy);
  // Nsight counts kinds of memory from 0: pageable, then pinned.
  file.each("CUPTI_ACTIVITY_KIND_MEMCPY",
            common +
                "CASE copyKind WHEN 1 THEN 'HtoD' WHEN 2 THEN 'DtoH' WHEN 8 THEN 'DtoD' WHEN 10 "
                "THEN 'PtoP' ELSE '' END"
                " || CASE WHEN srcKind = 0 OR dstKind = 0 THEN ' Pageable'"
                " WHEN srcKind = 1 OR dstKind = 1 THEN ' Pinned' ELSE '' END, bytes",
            add_copy);
}

}  // namespace

void read_nsight(const std::string& path, byte_source& source, recording& run) {
  const database file(path, source);
  if (!file.has("StringIds"))
    throw input_error("it is an SQLite database, but not an export of Nsight Systems");
  identities ids(run);
  file.each("CUPTI_ACTIVITY_KIND_RUNTIME",
            "globalTid, correlationId, returnValue NOT IN (0, 600), " + string_of("nameId"),
            [&](const row& values) {
              if (const auto time = run.span(values.integer(0), values.integer(1))) {
                run.add_call(ids.thread(values.integer(2)), *time, values.text(5),
                             ids.correlation(values.integer(2), values.integer(3)),
                             values.integer(4) != 0);
              }
            });
  read_operations(file, ids, run);
  file.each("CUPTI_ACTIVITY_KIND_OVERHEAD", string_of("nameId"), [&](const row& values) {
    add_overhead(run, run.span(values.integer(0), values.integer(1)), values.text(2));
  });
  // Types 59 and 60 are pushed and started ranges.
  file.each(
      "NVTX_EVENTS", "globalTid, coalesce(text, " + string_of("textId") + ")",
      [&](const row& values) {
        if (const auto time = run.span(values.integer(0), values.integer(1)))
          add_annotation(run, ids.thread(values.integer(2)), *time,
                         without_numbering(values.text(3)));
      },
      "eventType IN (59, 60) AND end IS NOT NULL");
  if (!file.has("TARGET_INFO_GPU")) return;
  file.query("SELECT id, name, smCount FROM TARGET_INFO_GPU", [&](const row& values) {
    run.devices.push_back({static_cast<int32_t>(values.integer(0)),
                           std::string(values.text(1)),
                           values.integer(2),
                           {}});
  });
}

}  // namespace idlescope::tools
