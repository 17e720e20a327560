// Moves a tile of `lines` x `vectors` from memory to shared memory by way of registers, so that the loads for a later
// step can be under way during this one. Neighbouring threads take neighbouring vectors.

#define SHARE_OF(lines, vectors) (((lines) * (vectors) + THREADS - 1) / THREADS)

// Runs `statement` for this thread's share, with `slot`, `line` and `vector` in scope.
#define FOR_SHARE(lines, vectors, statement)                                  \
  UNROLL(slot, SHARE_OF(lines, vectors)) {                                    \
    const int item = slot * THREADS + thread_index();                         \
    const bool regular = THREADS % (vectors) == 0;                            \
    const int line = regular ? slot * (THREADS / (vectors)) + quotient(thread_index(), vectors) \
                             : quotient(item, vectors);                       \
    const int vector = modulo(regular ? thread_index() : item, vectors);      \
    if ((slot + 1) * THREADS <= (lines) * (vectors) || item < (lines) * (vectors)) { statement; } \
  }
