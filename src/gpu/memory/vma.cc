// The one copy of Vulkan Memory Allocator's code.
#define VMA_IMPLEMENTATION
#include "gpu/memory/vma.h"
