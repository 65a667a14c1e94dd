#pragma once

#include <tbuf/tbuf.h>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tests/model/machine.h"
#include "tests/model/program.h"

namespace tbuf::model {

using Buffer = std::shared_ptr<TensorBuffer>;

/// A description with the view's name, shape and type, and with no gaps.
TensorDesc dense_desc(const View& view);

/// The library's buffers for one run of a program. Threads may take steps that do not conflict.
class Buffers {
 public:
  Buffers(const Program& program, const Machine& machine)
      : program_(program), machine_(machine), holders_(program.buffers.size()) {}

  void allocate(const Step& step, const std::optional<Stream>& stream);
  void import_memory(const Step& step);
  void drop_owner(std::size_t buffer);
  void free(std::size_t buffer);

  /// A new buffer for the view.
  Buffer reach(const View& view);

 private:
  /// The owner or an import, and the model's address of its first byte.
  struct Holder {
    Buffer buffer;
    std::size_t origin;
  };

  struct Borrower {
    View view;
    Buffer buffer;
  };

  Buffer view_at(std::size_t origin, const TensorDesc& desc, Route route);
  Buffer borrow(const View& view);

  const Program& program_;
  const Machine& machine_;
  std::vector<std::map<Route, Holder>> holders_;  ///< By buffer.
  std::mutex mutex_;
  /// They are kept until the owner goes, since a borrower's end would wait for its work.
  std::vector<Borrower> borrowers_;
};

}  // namespace tbuf::model
