// Single instructions against values worked out from the PTX manual, with the edge cases that compilers rarely
// emit.
#include "tests/ptxsim/rig.hpp"

namespace kernelc::ptxsim {
namespace {

// The code leaves its result in r (32 bits), d (64), h (16) or p; the others stay zero.
struct Case {
  const char* code;
  uint64_t expected;
};

std::string kernel_of(const Device& device, const std::string& code) {
  return ".version 8.8\n.target sm_" + device.target() + R"(
    .address_size 64
    .entry test(.param .u64 out) {
      .reg .b32 r, x, y; .reg .b64 d, e, address; .reg .b16 h, g; .reg .pred p, q;
      .local .align 16 .b8 scratch[16];
      mov.b32 r, 0; mov.b64 d, 0; mov.b16 h, 0; mov.pred p, 0;
      )" +
         code + R"(;
      cvt.u32.u16 x, h; or.b32 r, r, x; @p or.b32 r, r, 1;
      cvt.u64.u32 e, r; or.b64 d, d, e;
      ld.param.u64 address, [out];
      st.global.b64 [address], d;
    })";
}

void expect_all(std::initializer_list<Case> cases) {
  const Device device(100);
  const Buffer<uint64_t> out(1);
  for (const Case& one : cases) {
    EXPECT_EQ(Module(kernel_of(device, one.code)).launch("test", {1, 1}, out), CUDA_SUCCESS) << one.code;
    EXPECT_EQ(out.read()[0], one.expected) << one.code << " gave " << std::hex << out.read()[0];
  }
}

TEST(Instructions, IntegerArithmetic) {
  expect_all({
      {"add.sat.s32 r, 0x7fffffff, 5", 0x7fffffff},
      {"sub.sat.s32 r, -2, 0x7fffffff", 0x80000000},
      {"add.u16 h, 0xffff, 2", 1},
      {"mul.hi.s16 h, -300, 300", 0xfffe},
      {"mul.wide.u16 r, 0xffff, 0xffff", 0xfffe0001},
      {"mul.wide.s16 r, 0xffff, 2", 0xfffffffe},
      {"mul.hi.s64 d, -1, 2", ~0ULL},
      {"mul.hi.u64 d, -1, 2", 1},
      {"mad.wide.s32 d, -2, 3, 1", -5ULL},
      {"mad.hi.u32 r, 0x80000000, 4, 5", 7},
      {"mul24.lo.s32 r, 0xffffff, 3", 0xfffffffd},
      {"mad24.hi.u32 r, 0xffffff, 0x10000, 1", 0x1000000},
      {"add.cc.u32 x, -1, 1; addc.cc.u32 x, -1, 0; addc.u32 r, 5, 0", 6},
      {"add.cc.u64 e, -1, 1; addc.cc.u64 e, 7, -1; addc.u64 d, 0, 0", 1},
      {"add.cc.u32 x, 1, 1; addc.cc.u32 x, 7, 0; addc.u32 r, 0, 0", 0},
      {"sub.cc.u32 x, 0, 1; subc.cc.u32 x, 0, 0; subc.u32 r, 5, 0", 4},
      {"sub.cc.u32 x, 1, 1; subc.u32 r, 5, 0", 5},
      {"sub.cc.u32 x, 2, 1; addc.u32 r, 0, 0", 1},
      {"mad.lo.cc.u32 x, -1, -1, -1; madc.hi.u32 r, -1, -1, 0", 0xffffffff},
      {"div.s32 r, 0x80000000, -1", 0x80000000},
      {"div.u32 r, 7, 0", 0xffffffff},
      {"rem.s32 r, -7, 3", 0xffffffff},
      {"div.s16 h, 0xfff9, 2", 0xfffd},
      {"min.s16 h, 0x8000, 1", 0x8000},
      {"max.relu.s32 r, -4, -2", 0},
      {"add.u16x2 r, 0x0001ffff, 0x00020002", 0x00030001},
      {"max.s16x2 r, 0x80000005, 0x00010004", 0x00010005},
      {"max.u16x2 r, 0x80000005, 0x00010004", 0x80000005},
      {"min.relu.s16x2 r, 0x80000005, 0x00010004", 0x00000004},
      {"abs.s16 h, 0xfffb", 5},
      {"sad.s32 r, -3, 4, 10", 17},
      {"dp4a.s32.u32 r, 0xff020304, 0xff010101, 1000", 1000 - 255 + 9},
      {"dp4a.u32.s32 r, 0xff000000, 0xfe000000, 1000", 1000 - 510},
      {"dp2a.lo.s32.s32 r, 0xffff0100, 0x7f7f02ff, 1000", 1000 - 256 - 2},
      {"dp2a.hi.u32.u32 r, 0xffff0001, 0x02ff0000, 0", 255 + 2 * 65535},
  });
}

TEST(Instructions, Bits) {
  expect_all({
      {"shl.b32 r, 1, 32", 0},
      {"shr.s32 r, -8, 99", 0xffffffff},
      {"shr.u64 d, -1, 64", 0},
      {"shl.b16 g, 0x8001, 1; shr.u16 h, g, 1", 1},
      {"shr.s16 h, 0x8000, 3", 0xf000},
      {"shf.l.wrap.b32 r, 0x80000000, 1, 33", 3},
      {"shf.l.clamp.b32 r, 0x12, 0x34, 40", 0x12},
      {"shf.r.clamp.b32 r, 0x12, 0x34, 40", 0x34},
      {"shf.r.wrap.b32 r, 0x10, 1, 4", 0x10000001},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x6a", 0x6a},
      {"prmt.b32 r, 0x33221180, 0x77665544, 0x7809", 0x77ff8000},
      {"prmt.b32.f4e r, 0x33221100, 0x77665544, 3", 0x66554433},
      {"prmt.b32.b4e r, 0x33221100, 0x77665544, 1", 0x66770011},
      {"bfe.s32 r, 0x00000f00, 8, 4", 0xffffffff},
      {"bfe.s32 r, 0x80000000, 28, 9", 0xfffffff8},
      {"bfe.s32 r, -1, 3, 0", 0},
      {"bfe.u64 d, 0xabcd00000000, 36, 8", 0xbc},
      {"bfi.b32 r, 0xff, 0x1234, 28, 8", 0xf0001234},
      {"bfi.b64 d, 0, -1, 32, 4", 0xfffffff0ffffffff},
      {"bfind.u32 r, 0", 0xffffffff},
      {"bfind.s64 r, -256", 7},
      {"bfind.shiftamt.u32 r, 1", 31},
      {"clz.b64 r, 0", 64},
      {"popc.b64 r, -1", 64},
      {"brev.b64 d, 3", 0xc000000000000000},
      {"bmsk.wrap.b32 r, 1, 2", 6},
      {"bmsk.clamp.b32 r, 28, 99", 0xf0000000},
      {"szext.clamp.s32 r, 0x80, 8", 0xffffff80},
      {"szext.wrap.u32 r, 0xff, 32", 0},
      {"fns.b32 r, 0xaaaaaaaa, 2, 2", 5},
      {"cnot.b32 r, 0", 1},
      {"mov.b64 d, {1, 2}", 0x200000001},
      {"mov.b16 g, -1; mov.b64 d, {g, 2, g, 4}", 0x0004ffff0002ffff},
      {"mov.b64 e, 0x1111222233334444; mov.b64 {_, r}, e", 0x11112222},
      {"mov.b32 x, 0x12345678; mov.b32 {g, h}, x", 0x1234},
  });
}

TEST(Instructions, FloatRoundingAndSpecialValues) {
  expect_all({
      {"add.rp.f32 r, 0f3f800000, 0f00000001", 0x3f800001},
      {"add.rz.f32 r, 0f3f800000, 0f80000001", 0x3f7fffff},
      {"sub.rm.f64 d, 1.0, 1.0", 0x8000000000000000},
      {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
      {"div.rn.f32 r, 1.0, 3.0", 0x3eaaaaab},
      {"sqrt.rm.f64 d, 2.0", 0x3ff6a09e667f3bcc},
      {"fma.rp.f64 d, 0d3ff0000000000001, 0d3ff0000000000001, 0.0", 0x3ff0000000000003},
      {"mul.ftz.f32 r, 0f80000001, 0f7f000000", 0x80000000},
      {"add.sat.f32 r, 0f7fc00000, 1.0", 0},
      {"add.f32 r, 0f7f800000, 0fff800000", 0x7fffffff},
      {"min.f32 r, 0f00000000, 0f80000000", 0x80000000},
      {"max.f32 r, 0f7fc00000, -1.0", 0xbf800000},
      {"max.NaN.f32 r, 1.0, 0f7fc00000", 0x7fffffff},
      {"max.abs.f32 r, 1.0, -4.0, 2.0", 0x40800000},
      {"max.xorsign.abs.f32 r, -1.0, 4.0", 0xc0800000},
      {"min.xorsign.abs.bf16x2 r, 0xbf804000, 0xc000bf80", 0x3f80bf80},
      {"mov.b64 e, {0f3f800000, 0f40000000}; add.f32x2 d, e, e", 0x4080000040000000},
      {"mov.b64 e, {0f40400000, 0f40000000}; fma.rn.f32x2 d, e, e, e", 0x40c0000041400000},
      {"mov.b64 e, {0f3f800001, 0f80000001}; mul.rp.ftz.f32x2 d, e, e", 0x3f800003},
      {"mov.b64 e, {0f7f800000, 0f3f800000}; sub.rm.f32x2 d, e, e", 0x800000007fffffff},
      {"copysign.f32 r, -1.0, 2.0", 0xc0000000},
      {"testp.subnormal.f64 p, 0d0000000000000001", 1},
      {"ex2.approx.ftz.f32 r, -140.0", 0},
      {"add.f16x2 r, 0x3c004000, 0x3c003c00", 0x40004200},
      {"fma.rn.relu.f16 h, 0xbc00, 0x4000, 0x3c00", 0},
      // 1.5 * (1 + 2^-7) is a tie, which a tiny addend must break downward.
      {"fma.rn.bf16 h, 0x3fc0, 0x3f81, 0x8080", 0x3fc1},
  });
}

TEST(Instructions, APlainProductIsFusedAsPtxasMay) {
  expect_all({
      {"mul.f32 x, 0f3f800001, 0f3f800001; sub.f32 r, x, 0f3f800002", 0x28800000},
      {"mul.f32 x, 0f3f800001, 0f3f800001; sub.f32 r, 0f3f800002, x", 0xa8800000},
      {"mul.rn.f32 x, 0f3f800001, 0f3f800001; sub.f32 r, x, 0f3f800002", 0},
      {"mov.f32 y, 2.0; mul.f32 x, y, y; mov.f32 y, 3.0; add.f32 r, x, 1.0", 0x40a00000},
  });
}

// Lane 0 holds a NaN, and lane l the value 4 - l.
TEST(Instructions, ReductionsOfFloats) {
  const Device device(100);
  const Buffer<uint64_t> out(1);
  for (const auto& [form, expected] : std::initializer_list<Case>{
           {"max", 0x40400000}, {"min", 0xc1d80000}, {"max.abs", 0x41d80000}, {"min.NaN", 0x7fffffff}}) {
    const std::string code =
        "mov.u32 x, %laneid; setp.eq.u32 q, x, 0; sub.s32 x, 4, x; cvt.rn.f32.s32 x, x; @q mov.b32 x, -1; "
        "redux.sync." +
        std::string(form) + ".f32 r, x, -1";
    check(Module(kernel_of(device, code)).launch("test", {}, out));
    EXPECT_EQ(out.read()[0], expected) << form;
  }
}

TEST(Instructions, Comparisons) {
  expect_all({
      {"setp.ne.f32 p, 0f7fc00000, 1.0", 0},
      {"setp.neu.f32 p, 0f7fc00000, 1.0", 1},
      {"setp.lt.s16 p, 0x8000, 1", 1},
      {"setp.lo.u64 p, -1, 1", 0},
      {"setp.gt.s32 q|p, 1, 2", 1},
      {"mov.pred q, 0; setp.eq.and.s32 p, 1, 1, !q", 1},
      {"setp.lt.f16x2 q|p, 0x3c004000, 0x40003c00", 1},
      {"set.lt.f32.s32 r, 1, 2", 0x3f800000},
      {"set.eq.u32.f16x2 r, 0x3c004000, 0x3c003c00", 0xffff0000},
      {"slct.b32.s32 r, 4, 5, -1", 5},
      {"not.pred q, p; selp.b64 d, -1, 2, q", ~0ULL},
  });
}

TEST(Instructions, Conversions) {
  expect_all({
      {"cvt.s64.s8 d, 0x180", -128ULL},
      {"cvt.u64.s32 d, -1", ~0ULL},
      {"cvt.sat.u8.s32 r, -5", 0},
      {"cvt.sat.s8.u64 r, -1", 127},
      {"cvt.sat.s16.s32 r, -70000", 0xffff8000},
      {"cvt.rni.s32.f32 r, 2.5", 2},
      {"cvt.rmi.s32.f64 r, -2.5", 0xfffffffd},
      {"cvt.rzi.u32.f32 r, -3.0", 0},
      {"cvt.rzi.s32.f32 r, 0f7fc00000", 0},
      {"cvt.rzi.s32.f64 r, 0d7ff8000000000000", 0x80000000},
      {"cvt.rzi.s64.f64 d, 0d43e0000000000000", 0x7fffffffffffffff},
      {"cvt.rzi.u64.f64 d, 0d43e0000000000000", 0x8000000000000000},
      {"cvt.rpi.f32.f32 r, -0.5", 0x80000000},
      {"cvt.rz.f32.u32 r, -1", 0x4f7fffff},
      {"cvt.rm.f32.u32 r, 0", 0},
      {"cvt.rm.f64.u32 d, 0", 0},
      {"cvt.rm.f64.u64 d, 0", 0},
      {"cvt.rp.f32.u64 r, 0x8000000000000001", 0x5f000001},
      {"cvt.rp.f64.s64 d, 0x4000000000000001", 0x43d0000000000001},
      {"cvt.rn.bf16.s64 h, 0x4040000000000001", 0x5e81},
      {"cvt.rn.f16.s32 h, -2049", 0xe800},
      {"cvt.rp.f32.f64 r, 0d0000000000000001", 1},
      {"cvt.rn.f16.f32 h, 65520.0", 0x7c00},
      {"cvt.rz.f16.f32 h, 100000.0", 0x7bff},
      {"cvt.rn.satfinite.f16.f32 h, 0f7f800000", 0x7bff},
      {"cvt.rn.f16.f32 h, 0f33000001", 1},
      {"cvt.f32.f16 r, 0x8001", 0xb3800000},
      {"cvt.f32.bf16 r, 0xff80", 0xff800000},
      {"cvt.rn.relu.bf16x2.f32 r, 1.0, -1.0", 0x3f800000},
      {"cvt.rna.tf32.f32 r, 0f3f801000", 0x3f802000},
      {"cvt.rn.satfinite.e4m3x2.f32 h, 1000.0, -17.0", 0x7ed8},
      {"cvt.rn.satfinite.e4m3x2.f32 h, 0f7fc00000, 0.001953125", 0x7f01},
      {"cvt.rn.satfinite.e5m2x2.f16x2 h, 0x7c003c00", 0x7b3c},
      {"cvt.rn.f16x2.e4m3x2 r, 0xff7e", 0x7fff5f00},
      {"cvt.rn.f16x2.e4m3x2 r, 0x8081", 0x80009800},
      {"cvt.rn.f16x2.e5m2x2 r, 0xfc01", 0xfc000100},
      {"cvt.rn.f16.f64 h, 0d3ff0020000000001", 0x3c01},
      {"cvt.rp.f16.f64 h, 0d0000000000000001", 1},
      {"cvt.rz.bf16.f32 h, 0fff800000", 0xff80},
      {"cvt.rp.satfinite.ue8m0x2.f32 h, 3.0, 0.0", 0x8100},
      {"cvt.rn.bf16x2.ue8m0x2 r, 0x7f00", 0x3f800040},
      {"cvt.pack.sat.s8.s32.b32 r, 300, -2, 0xaaaabbbb", 0xbbbb7ffe},
      {"cvt.pack.sat.u16.s32 r, -1, 70000", 0x0000ffff},
  });
}

TEST(Instructions, MemoryAndControl) {
  expect_all({
      {"st.local.v2.b32 [scratch+8], {1, 0x8000}; ld.local.s16 d, [scratch+12]", -32768ULL},
      {"ld.local.b32 r, [scratch]", 0xffffffff},
      {"cvta.local.u64 e, scratch; st.u8 [e+1], 7; isspacep.local q, e; @q ld.local.u8 r, [scratch+1]", 7},
      {"{ .reg .b32 r; mov.b32 r, 9; } { L: add.s32 r, r, 1; setp.lt.s32 q, r, 3; @q bra L; } { bra L; trap; L: }",
       3},
      {"T: .branchtargets A, B; brx.idx 1, T; A: add.s32 r, r, 1; B: add.s32 r, r, 2", 2},
      {"ld.param.u64 e, [out]; st.global.u32 [e], 5; atom.global.inc.u32 x, [e], 5; atom.dec.u32 x, [e], 9; ld.u32 "
       "r, [e]",
       9},
      {"ld.param.u64 e, [out]; st.b32 [e], 0x3c003c00; red.add.noftz.f16x2 [e], 0x40003c00; ld.b32 r, [e]",
       0x42004000},
      {"ld.param.u64 e, [out]; st.b64 [e], 3; atom.cas.b64 d, [e], 3, -4; red.min.s64 [e], 2; ld.b64 d, [e]",
       -4ULL},
  });
}

TEST(Instructions, RefusesWhatItDoesNotKnowOrTheTargetLacks) {
  const Device device(80);
  const Buffer<uint64_t> out(1);
  const std::vector<std::pair<std::string, std::string>> refusals = {
      {"vadd.u32.u32.u32 r, x, y", "unknown opcode 'vadd'"},
      {"add.fast.s32 r, x, y", "modifier '.fast'"},
      {"add.s32 r, x, y, x", "too many operands"},
      {"add.s32 r, x, z", "'z' is not a known register"},
      {"add.s64 d, x, e", "not a 64-bit register"},
      {"bra nowhere", "unknown label"},
      {"cvt.rn.satfinite.e4m3x2.f32 h, x, y", "needs sm_89"},
      {"add.f32x2 d, e, e", "needs sm_100"},
      {"max.f32 r, x, y, x", "needs sm_100"},
      {"max.xorsign.abs.f32 r, x, y", "needs sm_86"},
      {"max.s16x2 r, x, y", "needs sm_90"},
      {"redux.sync.max.f32 r, x, -1", "needs the target sm_100a"},
      {"griddepcontrol.wait", "needs sm_90"},
      {"elect.sync _|p, -1", "needs sm_90"},
  };
  for (const auto& [code, phrase] : refusals) {
    expect_fault(Module(kernel_of(device, code)).launch("test", {1, 1}, out), CUDA_ERROR_INVALID_PTX,
                 {phrase, "kernel test", "PTX line 8", code});
  }
}

}  // namespace
}  // namespace kernelc::ptxsim
