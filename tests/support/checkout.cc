#include "support/checkout.h"

namespace requant::test {

std::string Checkout() { return REQUANT_SOURCE_DIR; }

}  // namespace requant::test
