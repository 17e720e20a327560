// The statements of main that run all of a workgroup's steps, for gemm_quads.glsl.
const int first_step = part * STEPS_IN_PART;
const int last_step = min(first_step + STEPS_IN_PART, STEPS) - 1;
if (first_step <= last_step) {
  // The loads stand in main and not in functions, so that those of one thread differ by constants.
  OPERAND a[TILE_ROWS / kLinesAtOnce];
  OPERAND b[kBlocks * kOwnColumns];
  int step = first_step;
  {
    @fetch_a@
  }
  UNROLL(block, kBlocks) {
    @fetch_b@
  }
  [[dont_unroll]] for (int current = first_step; current <= last_step; ++current) {
    barrier();
    UNROLL(slot, TILE_ROWS / kLinesAtOnce) {
      uvec4 pieces[PIECES];
      CUT(kSideA, a[slot], pieces)
      const int first = (slot * kLinesAtOnce + line) * kPitch + quotient(vector, 4) * 4;
      EACH(p, PIECES) EACH(word, 4) tiles[p * kPieceSlots + first + word][modulo(vector, 4)] = pieces[p][word];
    }
    barrier();
    step = min(current + 1, last_step);
    {
      @fetch_a@
    }
    UNROLL(block, kBlocks) {
      uvec4 columns[kOwnColumns][PIECES];
      UNROLL(i, kOwnColumns) { CUT(kSideB, widened(b[block * kOwnColumns + i]), columns[i]) }
      MULTIPLY_BLOCK
      @fetch_b@
    }
  }
}
