// Preprocesses on the host, in memory that the host can already reach.
#pragma once

#include <span>

#include "core/convert/execute.h"
#include "core/frame/host/resizer.h"
#include "core/frame/output.h"

namespace tbuf::frame {

/// The frame kernels for the same instruction set.
const Kernels& kernels_like(const convert::Kernels& conversion);

/// `work` was made from `output`, which has a table. Its own list of items is ignored.
void execute(const tbuf_preprocessing& work, const Output& output, std::span<const HostItem> items);

/// The same with the instruction set and the threads of `tuning`. No choice changes the result.
void execute(const tbuf_preprocessing& work, const Output& output, std::span<const HostItem> items,
             const convert::Tuning& tuning);

}  // namespace tbuf::frame
