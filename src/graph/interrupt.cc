#include "requant/interrupt.h"

#include <utility>

namespace requant {
namespace {

thread_local InterruptScope* latest_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)), outer_(std::exchange(latest_scope, this)) {}

InterruptScope::~InterruptScope() { latest_scope = outer_; }

void InterruptScope::Check() {
  if (latest_scope != nullptr) latest_scope->check_();
}

}  // namespace requant
