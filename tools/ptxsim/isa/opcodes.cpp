// Looks opcodes up.
#include "tools/ptxsim/isa/opcodes.hpp"

#include <algorithm>

namespace kernelc::ptxsim {
namespace {

using Table = std::unordered_map<std::string_view, Decode>;

Table table_of(std::initializer_list<Opcodes> parts) {
  Table table;
  for (const Opcodes& part : parts) table.insert(part.begin(), part.end());
  return table;
}

}  // namespace

Decode find_opcode(const Statement& statement) {
  static const Table floating = table_of({float_opcodes()});
  static const Table others =
      table_of({integer_opcodes(), bit_opcodes(), compare_opcodes(), convert_opcodes(), memory_opcodes(),
                atomic_opcodes(), warp_opcodes(), barrier_opcodes(), copy_opcodes(), mma_opcodes(),
                mbarrier_opcodes(), cluster_opcodes(), wgmma_opcodes(), tcgen05_opcodes()});
  const auto names_float = [](std::string_view word) { return is_float(type_named(word).value_or(Type::kB32)); };
  const auto found = floating.find(statement.name);
  if (found != floating.end() && std::ranges::any_of(statement.modifiers, names_float)) return found->second;
  return others.contains(statement.name) ? others.at(statement.name) : nullptr;
}

}  // namespace kernelc::ptxsim
