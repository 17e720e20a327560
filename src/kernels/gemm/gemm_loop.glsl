// The statements of main that run all of a workgroup's steps, with PREFETCH (1 or 2) steps' loads under way at once.
const int first_step = part * STEPS_IN_PART;
const int last_step = min(first_step + STEPS_IN_PART, STEPS) - 1;
if (first_step <= last_step) {
  START_STAGE(even_a, even_b, 0)
#if PREFETCH == 2
  START_STAGE(odd_a, odd_b, 1)
#endif
  [[dont_unroll]] for (int step = first_step; step <= last_step; step += PREFETCH) {
    { RUN_STEP(even_a, even_b, step) }
#if PREFETCH == 2
    if (step == last_step) break;
    { RUN_STEP(odd_a, odd_b, step + 1) }
#endif
  }
}
