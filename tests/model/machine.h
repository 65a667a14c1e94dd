#pragma once

#include <tbuf/tbuf.h>

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/model/program.h"

namespace tbuf::model {

/// The devices, streams and runners that programs use. Programs that run at once may share one.
/// TBUF_MODEL_DEVICE names a real device to take the place of `planted`.
class Machine {
 public:
  Machine();

  const Device& device(DeviceId device) const { return devices_[device]; }
  const std::vector<Stream>& streams() const { return streams_; }

  /// A runner whose job adds 1 to each byte. A runner orders its own jobs, which would hide a
  /// missing wait, so each stream has one to itself.
  Runner& runner(DeviceId device, int stream);

 private:
  std::vector<Device> devices_;
  std::vector<Stream> streams_;
  std::mutex mutex_;
  std::map<std::pair<DeviceId, int>, std::unique_ptr<Runner>> runners_;
};

}  // namespace tbuf::model
