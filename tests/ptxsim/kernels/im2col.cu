// Loads one im2col column, of 32 pixels of 4 integers, from a tensor of rank 3, 4 or 5.
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

struct alignas(64) TensorMap {
  char opaque[128];
};

// The axes run from the fastest.
struct Column {
  int rank;
  int at[5];
  unsigned short offsets[3];
};

#define LOAD(rank, coordinates, tap)                                                                           \
  PTX("cp.async.bulk.tensor." rank                                                                             \
      ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates "}], [%2], {" tap \
      "};" ::"r"(to),                                                                                          \
      "l"(&map), "r"(full), "r"(x.at[0]), "r"(x.at[1]), "r"(x.at[2]), "r"(x.at[3]), "r"(x.at[4]),              \
      "h"(x.offsets[0]), "h"(x.offsets[1]), "h"(x.offsets[2]))

extern "C" __global__ void load_column(const __grid_constant__ TensorMap map, const Column x, int* out) {
  __shared__ alignas(128) int pixels[32 * 4];
  __shared__ unsigned long long barrier;
  const unsigned to = __cvta_generic_to_shared(pixels);
  const unsigned full = __cvta_generic_to_shared(&barrier);
  PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 512;" ::"r"(full));
  if (x.rank == 3) LOAD("3d", "%3, %4, %5", "%8");
  if (x.rank == 4) LOAD("4d", "%3, %4, %5, %6", "%8, %9");
  if (x.rank == 5) LOAD("5d", "%3, %4, %5, %6, %7", "%8, %9, %10");
  PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::"r"(full));
  for (int i = 0; i < 32 * 4; ++i) out[i] = pixels[i];
}
