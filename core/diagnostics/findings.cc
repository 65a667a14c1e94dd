#include "core/diagnostics/findings.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "tbuf/abi/failure.h"

namespace tbuf::detail {
namespace {

using plugin::concat;

thread_local const OriginRef* acting_for = nullptr;
std::atomic<int> collectors{0};

/// How the stacks are laid out after a finding's text.
struct Layout {
  const char* before_stack;
  const char* before_frames;
  const char* between_frames;
  const char* after_stack;
  std::size_t most_frames;
};
constexpr Layout on_one_line{" [", " at ", " < ", "]", 3};
constexpr Layout on_many_lines{"\n  ", " at\n    ", "\n    ", "", 12};

struct Collected {
  std::string report;
  std::size_t count = 0;
};

struct Log {
  const pid_t process = getpid();
  std::mutex mutex;
  std::map<const void*, std::string> code_names;
  std::map<std::string, std::size_t> index_by_key;
  std::vector<Collected> collected;
};

std::atomic<Log*> latest_log{nullptr};

/// A forked child begins a log of its own, so it finds no lock held and repeats no finding.
Log& own_log() {
  for (Log* log = latest_log;;) {
    if (log != nullptr && log->process == getpid()) return *log;
    auto made = std::make_unique<Log>();
    if (latest_log.compare_exchange_strong(log, made.get())) return *made.release();
  }
}

std::string frames_of(const CallStack& stack, const Layout& layout) {
  Log& log = own_log();
  const std::scoped_lock lock(log.mutex);
  std::string text;
  std::size_t count = 0;
  for (const void* const address : stack.addresses()) {
    const auto [known, is_new] = log.code_names.try_emplace(address);
    if (is_new) known->second = describe_code(address);
    if (known->second.empty()) continue;
    text += concat(count == 0 ? "" : layout.between_frames, known->second);
    if (++count == layout.most_frames || known->second.ends_with(" in main")) break;
  }
  return text;
}

/// The origins that a report shows: those of the other accesses, and then that of `own`.
std::vector<const Origin*> origins_of(const Finding& finding, const Origin& own) {
  std::vector<const Origin*> origins;
  for (const OriginRef& other : finding.others) {
    if (other && other.get() != &own) origins.push_back(other.get());
  }
  origins.push_back(&own);
  return origins;
}

std::string stacks_of(const Finding& finding, const Origin& own, const Layout& layout) {
  std::string text;
  for (const Origin* origin : origins_of(finding, own)) {
    const std::string frames = frames_of(origin->stack, layout);
    if (frames.empty()) continue;
    text +=
        concat(layout.before_stack, origin->deed, layout.before_frames, frames, layout.after_stack);
  }
  return text;
}

void print_bytes(std::string_view text) {
  for (ssize_t done = 0; !text.empty() && done >= 0;
       text.remove_prefix(std::max<ssize_t>(done, 0))) {
    done = write(STDERR_FILENO, text.data(), text.size());
  }
}

/// Two findings are one if they come from the same lines, and differ only in their numbers.
bool collect(const Finding& finding, const Origin& own) {
  if (collectors == 0) return false;
  std::string key(finding.text);
  std::erase_if(key, [](char letter) { return '0' <= letter && letter <= '9'; });
  for (const Origin* origin : origins_of(finding, own)) {
    key += frames_of(origin->stack, on_many_lines);
  }
  std::string report = concat(finding.text, stacks_of(finding, own, on_many_lines));
  Log& log = own_log();
  const std::scoped_lock lock(log.mutex);
  const auto [entry, is_new] = log.index_by_key.try_emplace(key, log.collected.size());
  if (is_new) log.collected.push_back({std::move(report)});
  ++log.collected[entry->second].count;
  return true;
}

[[noreturn]] void throw_hazard(const Finding& finding, const Origin& own) {
  throw Error(ErrorCode::hazard, concat(finding.text, stacks_of(finding, own, on_one_line)));
}

// It runs after the program's own destructors, which may yet wait for work.
[[gnu::destructor(101)]] void print_collected() {
  Log* const log = latest_log;
  if (log == nullptr || log->process != getpid()) return;
  const std::scoped_lock lock(log->mutex);
  if (log->collected.empty()) return;
  std::fflush(nullptr);
  for (const auto& [report, count] : log->collected) {
    print_from_sim(count == 1 ? report : concat(report, "\n  This happened ", count, " times."));
  }
  const std::size_t count = log->collected.size();
  print_from_sim(concat(count, count == 1 ? " fault" : " distinct faults", " in this run"));
  _exit(1);
}

}  // namespace

ActingFor::ActingFor(const OriginRef& work) : outer_(std::exchange(acting_for, &work)) {}
ActingFor::~ActingFor() { acting_for = outer_; }

OriginRef current_origin(const char* deed) {
  return acting_for != nullptr && *acting_for ? *acting_for
                                              : std::make_shared<const Origin>(Origin{deed});
}

void report_finding(const Finding& finding) {
  const OriginRef own = current_origin("found");
  if (!collect(finding, *own)) throw_hazard(finding, *own);
}

void refuse_finding(const Finding& finding) {
  const OriginRef own = current_origin("found");
  collect(finding, *own);
  throw_hazard(finding, *own);
}

void trap_finding(const Finding& finding, const void* instruction) {
  const Origin own{"the host reads", CallStack::here(instruction)};
  if (collect(finding, own)) return;
  // The text comes first, since finding names is not safe in every signal handler.
  print_bytes("tbuf: sim: ");
  print_bytes(finding.text);
  print_bytes(stacks_of(finding, own, on_many_lines));
  print_bytes("\n");
  std::abort();
}

void print_from_sim(std::string_view text) {
  for (const std::string_view part : {std::string_view("tbuf: sim: "), text, {"\n", 1}}) {
    print_bytes(part);
  }
}

KeepGoing::KeepGoing() { ++collectors; }
KeepGoing::~KeepGoing() { --collectors; }

}  // namespace tbuf::detail
