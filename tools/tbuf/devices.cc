#include <nlohmann/json.hpp>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {

void devices(const DevicesFlags& flags) {
  Json document = Json::array();
  Table table{{"URI", "STATUS", "DETAIL"}};
  for (const DeviceInfo& info : tbuf::devices()) {
    document.push_back({{"uri", info.uri},
                        {"backend", info.backend},
                        {"available", info.available},
                        {"reason", info.reason},
                        {"description", info.description}});
    table.push_back({info.uri, info.available ? "available" : "unavailable",
                     info.available ? info.description : info.reason});
  }
  flags.json ? print_json(document) : print_table(table);
}

}  // namespace tbuf::command
