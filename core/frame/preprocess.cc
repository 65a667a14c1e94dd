// The public call: it checks its arguments, and then either waits and runs, or queues.
#include "tbuf/frame/preprocess.h"

#include "core/base/text.h"
#include "core/frame/batch_builder.h"
#include "core/frame/router.h"
#include "core/frame/spare.h"
#include "core/stream/host_access.h"
#include "core/stream/queue.h"

namespace tbuf {
namespace {

using detail::Placement;
using frame::Batch;

void run_now(const Batch& batch) {
  for (const frame::Patch& patch : batch.patches) {
    for (const Placement& plane : patch.planes) await(plane, TBUF_SPAN_READ);
  }
  await(*batch.to, TBUF_SPAN_WRITE);
  run_batch(batch, {});
}

void queue_on(const Stream& stream, const Batch& given) {
  static const TensorDesc& whole_frame = *new TensorDesc("frame", {}, DType::uint8);
  auto batch = std::make_shared<Batch>(given);
  std::vector<detail::Use> uses;
  for (frame::Patch& patch : batch->patches) {
    for (const Placement& plane : patch.planes) plane.add_uses(uses, TBUF_SPAN_READ);
    if (!patch.lifetime) continue;
    Placement{whole_frame, {{std::move(patch.lifetime)}}}.add_uses(uses, TBUF_SPAN_READ);
  }
  batch->to->add_uses(uses, TBUF_SPAN_WRITE);
  detail::Internals::of(stream).submit(
      {"the preprocessing into " + quote(given.to->name()), std::move(uses),
       [batch](const detail::ExecutionContext& context) { run_batch(*batch, context); }});
}

}  // namespace

FrameMappings preprocess(std::span<const Frame> frames, TensorBuffer& to,
                         const PreprocessOptions& options, const std::optional<Stream>& stream) {
  FrameMappings mappings(frames.size());
  const frame::Spare<frame::BatchBuilder> builder;
  const Batch& batch = builder->build(frames, to, options, mappings);
  if (!frames.empty()) stream ? queue_on(*stream, batch) : run_now(batch);
  return mappings;
}

}  // namespace tbuf
