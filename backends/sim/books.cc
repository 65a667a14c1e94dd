#include "backends/sim/books.h"

#include <memory>

namespace tbuf::sim {
namespace {

constexpr std::size_t writes_remembered = 64;

}  // namespace

void Books::note_write(const Runs& runs) {
  if (!recent_writes_.empty() && recent_writes_.front().first == runs) recent_writes_.pop_front();
  recent_writes_.emplace_front(runs, detail::current_origin("a call had the device write them"));
  if (recent_writes_.size() > writes_remembered) recent_writes_.pop_back();
}

OriginRef Books::writer_of(Range bytes) const {
  for (const auto& [runs, origin] : recent_writes_) {
    if (!runs.first_in(bytes).empty()) return origin;
  }
  return nullptr;
}

void Books::note_store(const Fault& fault) {
  if (early_store_ || !uses.is_used(Range{fault.offset, fault.offset + 1})) return;
  early_store_ = {fault.offset, detail::CallStack::here(fault.instruction)};
}

OriginRef Books::take_store_origin() {
  const std::optional<EarlyStore> store = std::exchange(early_store_, std::nullopt);
  if (!store) return nullptr;
  return std::make_shared<const detail::Origin>(detail::Origin{"the host wrote", store->stack});
}

std::optional<Report> Books::take_early_store() {
  if (!early_store_) return std::nullopt;
  const Range byte{early_store_->offset, early_store_->offset + 1};
  const OriginRef origin = take_store_origin();
  const std::optional<QueuedUses::Use> use = uses.find_use(byte);
  return use ? std::optional(use->against_store(byte).about(origin)) : std::nullopt;
}

Report Books::against_stale_load(const Ledger::Run& run) const {
  return Report("stale read: the host reads ", Bytes{run.range, run.label},
                ", but the device wrote ", Bytes{ledger.whole_run(run.range.begin), run.label},
                " and no sync_for_read has covered them; call sync_for_read on them first")
      .about(writer_of(run.range));
}

}  // namespace tbuf::sim
