// The runtime's interop API, by which a caller's own GPU memory and semaphores take part in a run.
#pragma once

#include "provider/ort.h"

namespace ortvk::provider {

/// Each is deleted by its `Release`.
OrtExternalResourceImporterImpl* make_importer(const OrtEpDevice* device, int device_id);
/// A device has one queue, which keeps all work in order, so a stream only names it.
OrtSyncStreamImpl* make_stream();

}  // namespace ortvk::provider
