#include "tests/cpu/expr_harness.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <deque>

#include "numerics/narrow/narrow_float.hpp"

namespace kernelc::cpu::test {
namespace {

using backends::bytes_of;
using backends::Instruction;
using namespace numerics;

double real_of(uint64_t bits, kc_element type) {
  if (type == KC_ELEMENT_F64) return double_from(bits);
  if (type == KC_ELEMENT_F32) return float_from(static_cast<uint32_t>(bits));
  if (type == KC_ELEMENT_F16) return F16{static_cast<uint16_t>(bits)}.to_float();
  if (type == KC_ELEMENT_BF16) return BF16{static_cast<uint16_t>(bits)}.to_float();
  if (type == KC_ELEMENT_F8E4M3FN) return E4M3{static_cast<uint8_t>(bits)}.to_float();
  if (type == KC_ELEMENT_F8E5M2) return E5M2{static_cast<uint8_t>(bits)}.to_float();
  return E8M0{static_cast<uint8_t>(bits)}.to_float();
}

class Fenced {
 public:
  explicit Fenced(int64_t bytes) : bytes_(bytes), usable_(round_up(bytes, getpagesize())) {
    pages_ = static_cast<char*>(mmap(nullptr, usable_ + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    mprotect(pages_, usable_, PROT_READ | PROT_WRITE);
    std::memset(pages_, 0xA5, usable_);
  }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;
  ~Fenced() { munmap(pages_, usable_ + 1); }

  char* begin() const { return end() - bytes_; }
  char* end() const { return pages_ + usable_; }

 private:
  int64_t bytes_;
  int64_t usable_;
  char* pages_;
};

class Tensors {
 public:
  explicit Tensors(const Trial& trial) : trial_(trial), random_(trial.seed) {}

  const kc_operand* add(kc_element type, bool is_input, Layouts layouts) {
    const int64_t rows = trial_.rows;
    const int64_t columns = trial_.columns;
    std::vector<std::array<int64_t, 2>> choices{{columns, 1}};
    if (layouts != Layouts::kDense) choices.insert(choices.end(), {{columns + 3, 1}, {-columns, 1}});
    if (layouts != Layouts::kDense && is_input) choices.insert(choices.end(), {{0, 1}, {1, 0}, {0, 0}});
    if (layouts == Layouts::kAny) choices.insert(choices.end(), {{1, rows}, {2 * columns, 2}, {columns, -1}});
    const auto [down, along] = choices[random_() % choices.size()];
    const int64_t count = 1 + (rows - 1) * std::abs(down) + (columns - 1) * std::abs(along);
    const int64_t first = (rows - 1) * greater<int64_t>(-down, 0) + (columns - 1) * greater<int64_t>(-along, 0);
    const int bytes = bytes_of(type);
    const Fenced& memory = memories.emplace_back(count * bytes);
    for (int64_t i = 0; is_input && i < count; ++i) {
      const uint64_t bits = edge_bits(random_, type);
      std::memcpy(memory.begin() + i * bytes, &bits, bytes);
    }
    kc_operand& operand = operands_.emplace_back(kc_operand{sizeof operand, KC_OPERAND_TENSOR, type, 2});
    operand.data = memory.begin() + first * bytes;
    std::ranges::copy(std::array{rows, columns}, operand.shape);
    std::ranges::copy(std::array{down, along}, operand.strides);
    return &operand;
  }

  std::deque<Fenced> memories;

 private:
  Trial trial_;
  Random random_;
  std::deque<kc_operand> operands_;
};

}  // namespace

std::vector<Arithmetic> arithmetic_opcodes() {
  std::vector<Arithmetic> all;
  const auto add = [&](Opcode opcode, std::string_view form) {
    if (form.back() >= '1' && form.back() <= '3')
      all.push_back({opcode, form.back() - '0', form.starts_with("kFloat")});
  };
#define KC_ADD(name, spelling, form, since) add(Opcode::name, #form);
  KC_OPCODES(KC_ADD)
#undef KC_ADD
  return all;
}

uint64_t edge_bits(Random& random, kc_element type) {
  const uint64_t kind = random() % 4;
  if (kind == 0) return random();
  if (!backends::is_float(type)) {
    if (type == KC_ELEMENT_I1) return random() % 2;
    // The last is close to a tie between two floats.
    const uint64_t power = uint64_t{1} << random() % 64;
    const uint64_t size = kind == 1 ? random() % 70 : power + (kind == 3 ? power >> 24 : 0) + random() % 3 - 1;
    return random() % 3 == 0 ? -size : size;
  }
  constexpr double kEdges[] = {0,      0,      0.5,        1,      1.5,         2.5,           INFINITY,     NAN,
                               1e-40,  88.5,   104,        127.5,  128,         256,           32768,        65520,
                               0x1p23, 3e38,   0x1p31,     0x1p32, 0x1p51,      0x1p52 + 1,    0x1p63,       0x1p64,
                               1e300,  1e-310, 1 + 0x1p-8, 0.625,  1 + 0x1p-11, 0.5 - 0x1p-25, 0.5 - 0x1p-54};
  const double size = kind == 1 ? kEdges[random() % std::size(kEdges)] : std::normal_distribution(0.0, 3.0)(random);
  return backends::bits_of_constant({.type = type, .real = random() % 2 == 0 ? size : -size});
}

int Expr::add(const Instruction& instruction) {
  fused.rank = 2;
  fused.instructions.push_back(instruction);
  return static_cast<int>(fused.instructions.size()) - 1;
}

int Expr::apply(Opcode opcode, kc_element type, const std::vector<int>& operands, int64_t outcomes) {
  Instruction each{opcode, type, {}, static_cast<int>(operands.size()), outcomes};
  std::ranges::copy(operands, each.operands.begin());
  return add(each);
}

int Expr::constant(kc_element type, uint64_t bits) {
  return add({.type = type,
              .integer = static_cast<int64_t>(bits),
              .real = backends::is_float(type) ? real_of(bits, type) : 0});
}

int Expr::load(kc_element type, bool is_scalar) {
  const auto input = static_cast<int>(inputs.size());
  inputs.push_back(type);
  (is_scalar ? fused.scalar_inputs : fused.tensor_inputs).push_back(input);
  return add({.opcode = Opcode::kLoad, .type = type, .integer = input});
}

int Expr::load_at(kc_element type, int column, std::optional<int> row) {
  inputs.push_back(type);
  return add({.opcode = Opcode::kLoadAt,
              .type = type,
              .integer = std::ssize(inputs) - 1,
              .axes = {row ? backends::kComputedAxis : 0, backends::kComputedAxis},
              .coordinates = row ? std::vector{*row, column} : std::vector{column}});
}

void Expr::store(int value) {
  outputs.push_back(type_of(value));
  apply(Opcode::kStore, type_of(value), {value}, std::ssize(outputs) - 1);
}

void Expr::store_at(int value, int column) {
  store(value);
  Instruction& each = fused.instructions.back();
  each.opcode = Opcode::kStoreAt;
  each.axes = {0, backends::kComputedAxis};
  each.coordinates = {column};
}

std::string Expr::text() const {
  std::string all;
  for (int number = 0; const Instruction& each : fused.instructions) {
    all += fmt::format("\n{}: {} {} {} {} {}", number++, name_of(each.opcode), backends::name_of(each.type),
                       each.reads(), each.integer, each.real);
  }
  return all;
}

std::vector<Written> evaluate(const Machine& machine, const Expr& expr, const Trial& trial) {
  Tensors tensors(trial);
  std::vector<const kc_operand*> inputs;
  std::vector<const kc_operand*> outputs;
  inputs.reserve(expr.inputs.size());
  outputs.reserve(expr.outputs.size());
  for (const kc_element type : expr.inputs) inputs.push_back(tensors.add(type, true, trial.layouts));
  for (const kc_element type : expr.outputs) outputs.push_back(tensors.add(type, false, trial.layouts));
  const Handed handed{tensors.add(KC_ELEMENT_F32, true, Layouts::kDense)->data, trial.columns};
  std::array<uint64_t, KC_COUNTER_COUNT> counters{};
  kc_launch launch{sizeof launch, 0, inputs.data(), inputs.size(), outputs.data(), outputs.size()};
  launch.counters = counters.data();

  const Interpreter interpreter(machine, expr.fused);
  EXPECT_EQ(interpreter.is_compiled(), machine.compiles_exprs);
  const Fenced scratch(interpreter.scratch_bytes());
  const ExprArguments arguments = interpreter.bind(launch);
  Evaluator(interpreter, arguments, scratch.begin())
      .run(place_of({0, 0}), trial.rows, trial.columns, handed, handed);

  std::vector<Written> written;
  for (size_t i = 0; i <= outputs.size(); ++i) {
    const Fenced& memory = tensors.memories[inputs.size() + i];
    written.push_back({i < outputs.size() ? expr.outputs[i] : KC_ELEMENT_F32, {memory.begin(), memory.end()}});
  }
  const auto fault = std::bit_cast<std::array<char, 8>>(counters[KC_COUNTER_BAD_INDEX]);
  written.push_back({KC_ELEMENT_I64, {fault.begin(), fault.end()}});
  return written;
}

::testing::AssertionResult same_bits(const std::vector<Written>& x, const std::vector<Written>& y) {
  for (size_t output = 0; output < x.size(); ++output) {
    const kc_element type = x[output].type;
    const size_t bytes = bytes_of(type);
    for (size_t at = 0; at < x[output].bytes.size(); at += bytes) {
      uint64_t a = 0;
      uint64_t b = 0;
      std::memcpy(&a, &x[output].bytes[at], bytes);
      std::memcpy(&b, &y[output].bytes[at], bytes);
      if (a == b || (backends::is_float(type) && std::isnan(real_of(a, type)) && std::isnan(real_of(b, type))))
        continue;
      return ::testing::AssertionFailure()
             << fmt::format("output {} has {:#x} and {:#x} at {}", output, a, b, at / bytes);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace kernelc::cpu::test
