#include "tools/tbuf/conformance/conformance.h"

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

const char* name_of(MemoryKind kind) {
  return kind == MemoryKind::host ? "host" : kind == MemoryKind::shared ? "shared" : "device";
}

Result run_one(const Check& check, const Subject& subject) {
  const std::string name = concat(name_of(subject.kind), ": ", check.name);
  try {
    check.body(subject);
    return {name, Outcome::passed, ""};
  } catch (const Skip& skip) {
    return {name, Outcome::skipped, skip.reason};
  } catch (const Failure& failure) {
    return {name, Outcome::failed, failure.detail};
  } catch (const std::exception& error) {
    return {name, Outcome::failed, error.what()};
  }
}

}  // namespace

std::vector<Result> run(const Device& device, const std::function<void(const Result&)>& on_result) {
  std::vector<Result> results;
  for (const auto group :
       {memory_checks, sync_checks, copy_checks, pitched_checks, stream_checks, foreign_checks}) {
    for (const Check& check : group()) {
      for (const MemoryKind kind : check.kinds) {
        results.push_back(run_one(check, {device, kind}));
        if (on_result) on_result(results.back());
      }
    }
  }
  return results;
}

}  // namespace tbuf::conformance
