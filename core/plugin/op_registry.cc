#include "core/plugin/op_registry.h"

#include <list>
#include <mutex>
#include <set>

#include "core/base/fork.h"
#include "core/plugin/plugin_loader.h"
#include "tbuf/run/op.h"

namespace tbuf::detail {
namespace {

std::string_view backend_of(const tbuf_op_creator& creator) {
  return creator.backend != nullptr ? creator.backend : "";
}

tbuf_op_creator checked_table(const tbuf_op_creator& given, const std::string& origin) {
  const tbuf_op_creator table = adopt_table(given, offsetof(tbuf_op_creator, get_fields), origin);
  if (table.name == nullptr || table.version == nullptr || table.create == nullptr ||
      table.destroy == nullptr || table.describe_outputs == nullptr || table.enqueue == nullptr) {
    fail(ErrorCode::invalid_argument, origin,
         " must have a name, a version, create, destroy, describe_outputs and enqueue");
  }
  return table;
}

class OpRegistry {
 public:
  // It is never destroyed, so that static ops may outlive main.
  static OpRegistry& instance() {
    static OpRegistry& registry = *new OpRegistry;
    return registry;
  }

  void add(const tbuf_op_creator& given) {
    const tbuf_op_creator table = checked_table(given, "the op");
    const std::scoped_lock lock(mutex_);
    if (is_taken(table)) {
      fail(ErrorCode::invalid_argument, "there is already an op ", quote(table.name),
           " of version ", quote(table.version), " for ",
           table.backend != nullptr ? table.backend : "the host");
    }
    creators_.push_back(table);
  }

  /// Adds to `failures` why any plugin of another name did not load.
  std::vector<const tbuf_op_creator*> search(const std::string& name, const std::string& version,
                                             std::string& failures) {
    const auto plugins = find_plugins("op");
    if (const auto own = plugins.find(name); own != plugins.end()) load(own->second);
    if (auto found = registered(name, version); !found.empty()) return found;

    for (const auto& [plugin, file] : plugins) {
      try {
        load(file);
      } catch (const Error& error) {
        failures += concat("; ", error.what());
      }
    }
    return registered(name, version);
  }

  std::vector<const tbuf_op_creator*> find(const std::string& name, const std::string& version) {
    std::string failures;
    if (auto found = search(name, version, failures); !found.empty()) return found;
    fail(ErrorCode::unavailable, "there is no op ", quote(name), " of version ", quote(version),
         "; the ops are ", join(known()), ". Plugins, as libtbuf_op_NAME.so, load from ",
         plugin_search_path(), ", and TBUF_PLUGIN_PATH can name other folders", failures);
  }

 private:
  std::vector<const tbuf_op_creator*> registered(std::string_view name, std::string_view version) {
    const std::scoped_lock lock(mutex_);
    return matching(name, version);
  }

  bool is_taken(const tbuf_op_creator& table) const {
    return table.name == std::string_view(convert_op_name) ||
           std::ranges::any_of(matching(table.name, table.version), [&](const auto* other) {
             return backend_of(*other) == backend_of(table);
           });
  }

  std::vector<const tbuf_op_creator*> matching(std::string_view name,
                                               std::string_view version) const {
    std::vector<const tbuf_op_creator*> found;
    for (const tbuf_op_creator& creator : creators_) {
      if (creator.name != name || creator.version != version) continue;
      found.insert(creator.backend == nullptr ? found.begin() : found.end(), &creator);
    }
    return found;
  }

  std::set<std::string> known() {
    const std::scoped_lock lock(mutex_);
    std::set<std::string> all{concat(convert_op_name, " 1"), concat(preprocess_op_name, " 1")};
    for (const auto& creator : creators_) all.insert(concat(creator.name, " ", creator.version));
    return all;
  }

  /// Adds all of a plugin's creators, or none. One that is already here keeps its place. The plugin
  /// loads outside the lock, since it may register more as it does.
  void load(const std::string& file) {
    if (const std::scoped_lock lock(mutex_); loaded_.contains(file)) return;
    std::vector<tbuf_op_creator> tables;
    try {
      auto given = static_cast<const tbuf_op_creator* const*>(enter_plugin(file, "tbuf_op_entry"));
      for (; *given != nullptr; ++given) tables.push_back(checked_table(**given, file));
    } catch (const Error& error) {
      throw Error(ErrorCode::unavailable, error.what());
    }
    const std::scoped_lock lock(mutex_);
    for (const tbuf_op_creator& table : tables) {
      if (!is_taken(table)) creators_.push_back(table);
    }
    loaded_.insert(file);
  }

  ForkSafeMutex mutex_;
  std::list<tbuf_op_creator> creators_;
  std::set<std::string> loaded_;
};
[[maybe_unused]] const OpRegistry& op_registry_at_load = OpRegistry::instance();

}  // namespace

std::vector<const tbuf_op_creator*> find_op(const std::string& name, const std::string& version) {
  return OpRegistry::instance().find(name, version);
}

bool has_op(const std::string& name, const std::string& version) {
  std::string failures;
  return !OpRegistry::instance().search(name, version, failures).empty();
}

}  // namespace tbuf::detail

void tbuf::register_op(const tbuf_op_creator& creator) {
  detail::OpRegistry::instance().add(creator);
}
