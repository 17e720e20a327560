// The two fused expressions of a scatter.

int target_of(int update) {
  int target = -1;
  @target@
  return target;
}

void store(int element, int update) {
  @store@
}
