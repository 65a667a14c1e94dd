#include "core/base/json.h"

#include <algorithm>
#include <set>
#include <sstream>
#include <vector>

namespace tbuf {
namespace {

/// Reads a document through, and keeps only the keys of the objects that are open.
class Checker final : public Json::json_sax_t {
 public:
  Checker(std::string_view text, std::string_view what, std::size_t max_values)
      : text_(text), what_(what), max_values_(max_values), input_(std::string(text)) {}

  void check() { Json::sax_parse(input_, this); }

  bool null() override { return count_value(); }
  bool boolean(bool) override { return count_value(); }
  bool number_integer(std::int64_t) override { return count_value(); }
  bool number_unsigned(std::uint64_t) override { return count_value(); }
  bool number_float(double, const std::string&) override { return count_value(); }
  bool string(std::string&) override { return count_value(); }
  bool binary(Json::binary_t&) override { return count_value(); }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    if (!open_.back().insert(name).second) refuse("the key ", quote(name), " appears twice");
    return true;
  }

  bool parse_error(std::size_t, const std::string& token, const Json::exception& error) override {
    // The message begins with an id and a position, and repeats a token of any length.
    std::string cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.erase(0, dash != std::string::npos ? dash + 3 : cause.find("] ") + 2);
    const std::size_t repeated = cause.find("'" + token + "'");
    if (repeated != std::string::npos) cause.replace(repeated, token.size() + 2, quote(token));
    refuse(cause);
  }

 private:
  bool count_value() {
    if (++values_ > max_values_) refuse("there are more than ", max_values_, " values");
    return true;
  }

  bool enter() {
    if (open_.size() == max_json_depth) refuse("nesting is deeper than ", max_json_depth);
    open_.emplace_back();
    return count_value();
  }

  bool leave() {
    open_.pop_back();
    return true;
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) {
    // The last character read may be the line break that ended a bad token.
    const std::size_t read =
        text_.size() - std::max<std::streamsize>(input_.rdbuf()->in_avail(), 0);
    const auto breaks =
        std::ranges::count(text_.substr(0, std::max<std::size_t>(read, 1) - 1), '\n');
    fail(ErrorCode::invalid_argument, what_, ", line ", breaks + 1, ": ", parts...);
  }

  std::string_view text_;
  std::string_view what_;
  std::size_t max_values_;
  std::istringstream input_;
  std::size_t values_ = 0;
  std::vector<std::set<std::string>> open_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view what, std::size_t max_values) {
  // The parser would take it for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_argument, what,
         ": it holds a NUL byte, as UTF-16 does; save it as UTF-8");
  }
  Checker(text, what, max_values).check();
  return Json::parse(text);
}

}  // namespace tbuf
