// Matches the values that a host gives to a function's parameters, and checks them.
#pragma once

#include <kernelc/kernelc.h>

#include <string>
#include <vector>

#include "runtime/execute/host_value.hpp"

namespace kernelc::runtime {

// An array of kc_value, which may come from a program built against another version's header.
struct HostValues {
  const kc_value* first;
  size_t count;

  kc_value operator[](size_t index) const;
};

class Binder {
 public:
  explicit Binder(const Function& function) : function_(function), bound_(function.arguments().size()) {}

  // These two return the argument's index.
  size_t bind(const kc_value& argument);
  size_t unbind(const char* name);

  // These fill a vector that the caller keeps, so that a call need not allocate.
  void match_arguments(HostValues values, Use use, std::vector<Given>& arguments) const;
  void match_results(HostValues values, std::vector<Given>& results) const;

  // A short cut for a call whose values are tensors that differ from these, which an earlier call matched, in no
  // more than their addresses. It takes the new addresses. After kOther, the values must be matched anew.
  enum class Likeness { kOther, kMoved, kSame };
  Likeness rematch(const kc_call& call, std::vector<Given>& arguments, std::vector<Given>& results) const;

  // Results must be apart from everything, or exactly in the place of the argument that they alias.
  void check_places(const std::vector<Given>& arguments, const std::vector<Given>& results) const;
  void check_workspace(void* workspace, size_t bytes, const std::vector<Given>& arguments,
                       const std::vector<Given>& results) const;

 private:
  struct Side {
    const char* role;
    const std::vector<plan::Parameter>& parameters;
  };

  Side arguments_side() const { return {"argument", function_.body().arguments}; }
  Side results_side() const { return {"result", function_.body().results}; }

  size_t index_of(const Side& side, const char* name) const;
  void match(const Side& side, HostValues values, Use use, std::vector<Given>& matched) const;
  void take(const Side& side, size_t index, const kc_value& value, Use use, Given& given) const;

  const Function& function_;
  std::vector<Given> bound_;
};

}  // namespace kernelc::runtime
