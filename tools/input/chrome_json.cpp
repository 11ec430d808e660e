// The only file that knows RapidJSON.
#include "chrome_json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>

#include "escape_mender.hpp"
#include "input_error.hpp"

namespace idlescope::tools {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members of streams and handlers.

class text_stream {
 public:
  using Ch = char;

  explicit text_stream(byte_source& source) : source_(source) {
    refill();
    if (std::string_view(at_, static_cast<size_t>(end_ - at_)).substr(0, 3) != "\xEF\xBB\xBF")
      return;
    for (int byte = 0; byte < 3; ++byte) Take();
  }

  char Peek() const { return *at_; }
  char Take() {
    const char taken = *at_;
    if (++at_ == end_) refill();
    return taken;
  }
  size_t Tell() const { return before_end_ - static_cast<size_t>(end_ - at_); }
  bool is_exhausted() const { return exhausted_; }

  // Only a parse in place would write.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*c*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  [[gnu::noinline]] void refill() {
    std::string_view text;
    while (text.empty() && !exhausted_) {
      const std::string_view block = source_.next();
      text = mender_.mend(block);
      exhausted_ = block.empty() && text.empty();
    }
    if (exhausted_) text = std::string_view("\0", 1);
    at_ = text.data();
    end_ = at_ + text.size();
    before_end_ += text.size();
  }

  byte_source& source_;
  escape_mender mender_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  size_t before_end_ = 0;
  bool exhausted_ = false;
};

class document_handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, document_handler> {
 public:
  document_handler(json_document& document,
                   const std::function<void(const chrome_event&)>& on_event)
      : document_(document), on_event_(on_event) {}

  bool Null() { return scalar(json_value::type::null, ""); }
  bool Bool(bool value) { return scalar(json_value::type::boolean, value ? "true" : "false"); }
  bool RawNumber(const char* text, unsigned size, bool /*copy*/) {
    return scalar(json_value::type::number, {text, size});
  }
  bool String(const char* text, unsigned size, bool /*copy*/) {
    return scalar(json_value::type::string, {text, size});
  }
  bool StartObject() { return open(json_value::type::object); }
  bool StartArray() { return open(json_value::type::list); }
  bool EndObject(unsigned /*members*/) { return close(); }
  bool EndArray(unsigned /*elements*/) { return close(); }

  bool Key(const char* text, unsigned size, bool /*copy*/) {
    const std::string_view key(text, size);
    if (!in_events()) {
      key_ = key;
    } else if (level() == 1) {
      in_arguments_ = key == "args";
      target_ = event_field(key);
    } else if (level() == 2 && in_arguments_) {
      target_ = key == "grid" ? grid : argument_field(key);
    } else {
      target_ = ignored;
    }
    return true;
  }

  bool in_events() const { return events_depth_ != 0; }

 private:
  static constexpr int ignored = -1;
  static constexpr int grid = -2;

  static int event_field(std::string_view key) {
    if (key == "ph") return chrome_event::phase;
    if (key == "cat") return chrome_event::category;
    if (key == "name") return chrome_event::name;
    if (key == "pid") return chrome_event::process;
    if (key == "tid") return chrome_event::thread;
    if (key == "ts") return chrome_event::time;
    return key == "dur" ? chrome_event::duration : ignored;
  }

  static int argument_field(std::string_view key) {
    if (key == "device") return chrome_event::device;
    if (key == "correlation" || key == "correlation_id") return chrome_event::correlation;
    if (key == "bytes") return chrome_event::bytes;
    if (key == "name") return chrome_event::label;
    if (key == "kind") return chrome_event::kind;
    if (key == "result") return chrome_event::result;
    if (key == "kernel_details" || key == "memcpy_details") return chrome_event::details;
    return key == "step_num" ? chrome_event::step_number : ignored;
  }

  /// 1 among an event's members, 2 among its arguments.
  size_t level() const { return depth_ - events_depth_; }

  bool scalar(json_value::type kind, std::string_view text) {
    if (!in_events()) {
      add(kind).text = text;
    } else if (target_ >= 0) {
      event_.fields[static_cast<size_t>(target_)] = text;
    } else if (target_ == grid) {
      constexpr int64_t plenty = 1 << 20;
      event_.blocks = std::min(std::max<int64_t>(event_.blocks, 1) *
                                   std::clamp<int64_t>(parse_decimal(text).value_or(0), 0, plenty),
                               plenty);
    }
    return true;
  }

  bool open(json_value::type kind) {
    if (++depth_ > deepest_json)
      throw input_error("it is nested more than " + std::to_string(deepest_json) + " levels deep");
    if (in_events()) {
      if (target_ != grid) target_ = ignored;
    } else if (kind == json_value::type::list &&
               (depth_ == 1 || (depth_ == 2 && key_ == "traceEvents"))) {
      events_depth_ = depth_;
      document_.has_events = true;
    } else {
      open_.push_back(&add(kind));
    }
    return true;
  }

  bool close() {
    if (!in_events()) {
      open_.pop_back();
    } else if (level() == 0) {
      events_depth_ = 0;
    } else if (level() == 1) {
      on_event_(event_);
      for (std::string& field : event_.fields) field.clear();
      event_.blocks = 0;
    }
    target_ = ignored;
    --depth_;
    return true;
  }

  json_value& add(json_value::type kind) {
    json_value& value = open_.empty() ? document_.root : open_.back()->items.emplace_back();
    value.kind = kind;
    value.key = std::move(key_);
    key_.clear();
    return value;
  }

  json_document& document_;
  const std::function<void(const chrome_event&)>& on_event_;
  size_t depth_ = 0, events_depth_ = 0;
  std::vector<json_value*> open_;
  std::string key_;
  chrome_event event_;
  int target_ = ignored;
  bool in_arguments_ = false;
};

// NOLINTEND(readability-identifier-naming)

}  // namespace

json_document read_json(byte_source& source,
                        const std::function<void(const chrome_event&)>& on_event) {
  json_document document;
  text_stream stream(source);
  document_handler handler(document, on_event);
  constexpr unsigned flags = rapidjson::kParseNumbersAsStringsFlag |
                             rapidjson::kParseTrailingCommasFlag | rapidjson::kParseNanAndInfFlag;
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<flags>(stream, handler);
  if (result.Code() == rapidjson::kParseErrorDocumentEmpty && stream.is_exhausted())
    throw input_error("it is empty");
  // A file system may fill the unwritten end of a killed job's file with zeros.
  const size_t offset = stream.Tell();
  while (!stream.is_exhausted() && stream.Peek() == '\0') stream.Take();
  if (!stream.is_exhausted()) {
    throw input_error("it is not valid JSON at byte " + std::to_string(offset) + ": " +
                      (result.IsError() ? rapidjson::GetParseError_En(result.Code())
                                        : "Text follows a zero byte."));
  }
  document.cut_off = result.IsError() || source.is_cut_off();
  document.cut_in_events = handler.in_events();
  return document;
}

}  // namespace idlescope::tools
