#include "backends/sim/queued_uses.h"

namespace tbuf::sim {

Report QueuedUses::Use::against_store(const Runs& written) const {
  return Report("the host writes ", Bytes{written.first_shared(*runs), *label}, " while ",
                Text{*work}, writes ? " writes" : " reads", " them; wait for it first")
      .about(*origin);
}

Report QueuedUses::Use::against_load(Range loaded, const char* remedy) const {
  return Report("the host reads ", Bytes{runs->first_in(loaded), *label}, " while ", Text{*work},
                " writes ", Bytes{runs->extent(), *label}, "; wait for it", remedy)
      .about(*origin);
}

void QueuedUses::add(const Runs& runs, bool writes, const Label& label, const char* work) {
  // It is made first, so that a failure leaves no empty entry.
  Users added{{{work, label}, {added_++, detail::current_origin("it was queued")}}};
  (writes ? writers_ : readers_)[runs].merge(added);
}

void QueuedUses::remove(const Runs& runs, bool writes, const Label& label, const char* work) {
  RunsMap<Users>& entries = writes ? writers_ : readers_;
  Users* const users = entries.find(runs);
  if (users == nullptr) return;
  const Users::key_type user{work, label};
  const auto oldest = users->lower_bound(user);
  if (oldest != users->end() && oldest->first == user) users->erase(oldest);
  if (users->empty()) entries.erase(runs);
}

bool QueuedUses::is_used(const Runs& runs) const {
  return readers_.any_near(runs, 1) || is_written(runs);
}

bool QueuedUses::is_written(const Runs& runs, std::uint64_t block) const {
  return writers_.any_near(runs, block);
}

std::optional<QueuedUses::Use> QueuedUses::find_use(const Runs& runs) const {
  return find_oldest(runs, 1, false);
}

std::optional<QueuedUses::Use> QueuedUses::find_writer(const Runs& runs,
                                                       std::uint64_t block) const {
  return find_oldest(runs, block, true);
}

std::optional<QueuedUses::Use> QueuedUses::find_oldest(const Runs& runs, std::uint64_t block,
                                                       bool only_writers) const {
  std::optional<Use> oldest;
  std::uint64_t oldest_place = UINT64_MAX;
  const auto search = [&](const RunsMap<Users>& entries, bool writes) {
    entries.any_near(runs, block, [&](const Runs& used, const Users& users) {
      for (const auto& [user, queueing] : users) {
        if (queueing.place > oldest_place) continue;
        oldest_place = queueing.place;
        oldest = {&used, writes, &user.second, &user.first, &queueing.origin};
      }
      return false;
    });
  };
  search(writers_, true);
  if (!only_writers) search(readers_, false);
  return oldest;
}

}  // namespace tbuf::sim
