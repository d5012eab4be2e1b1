// A fork copies one thread, and leaves the child whatever the others had locked or half made: a mutex, a static
// variable, the inside of MLIR, NVRTC or the dynamic loader. So a fork waits for the threads that hold it off.
// Launches don't: they are long and frequent, and share nothing of that kind.
#pragma once

namespace kernelc::runtime {

// These nest. The first waits while a fork is under way.
void hold_off_forks() noexcept;
void allow_forks() noexcept;

class NoForks {
 public:
  NoForks() { hold_off_forks(); }
  ~NoForks() { allow_forks(); }
  NoForks(const NoForks&) = delete;
  NoForks& operator=(const NoForks&) = delete;
};

// Lifts all of this thread's holds, for a call to the host's code: that may need a lock which the forking thread
// has, such as Python's.
class ForksAllowed {
 public:
  ForksAllowed();
  ~ForksAllowed();
  ForksAllowed(const ForksAllowed&) = delete;
  ForksAllowed& operator=(const ForksAllowed&) = delete;

 private:
  int holds_;
};

}  // namespace kernelc::runtime
