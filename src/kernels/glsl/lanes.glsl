// Reduces a value across LANES threads that lie LANE_STRIDE apart, both powers of two, and gives each the result.
// The order is fixed, so the same input gives the same bits. Every thread of the workgroup must take part.

// In the order of ir::Reduction.
const int kSum = 0;
const int kProduct = 1;
const int kMax = 2;
const int kMin = 3;

TOTAL combine(int reduction, TOTAL a, TOTAL b) {
#ifdef WIDE_TOTAL
  if (reduction == kSum) return op_add(a, b);
  if (reduction == kProduct) return op_multiply(a, b);
#else
  if (reduction == kSum) return a + b;
  if (reduction == kProduct) return a * b;
#endif
  return reduction == kMax ? op_max(a, b) : op_min(a, b);
}

#if SUBGROUP_SIZE > LANE_STRIDE * LANES
#define SHUFFLED_SPAN (LANE_STRIDE * LANES)
#elif SUBGROUP_SIZE > LANE_STRIDE
#define SHUFFLED_SPAN SUBGROUP_SIZE
#else
#define SHUFFLED_SPAN LANE_STRIDE
#endif

#if SHUFFLED_SPAN < LANE_STRIDE * LANES
shared TOTAL lane_values[THREADS];
#endif

TOTAL across_lanes(int reduction, TOTAL value) {
#if SHUFFLED_SPAN > LANE_STRIDE
  [[unroll]] for (int span = LANE_STRIDE; span < SHUFFLED_SPAN; span *= 2) {
    value = combine(reduction, value, subgroupShuffleXor(value, span));
  }
#endif
#if SHUFFLED_SPAN < LANE_STRIDE * LANES
  const int kRadix = 8;
  const int thread = thread_index();
  [[unroll]] for (int span = SHUFFLED_SPAN; span < LANE_STRIDE * LANES; span *= kRadix) {
    const int partners = min(kRadix, LANE_STRIDE * LANES / span);
    const int first = thread & ~(span * (partners - 1));
    barrier();
    lane_values[thread] = value;
    barrier();
    value = lane_values[first];
    UNROLL(i, partners - 1) value = combine(reduction, value, lane_values[first + (i + 1) * span]);
  }
#endif
  return value;
}
