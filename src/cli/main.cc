#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <exception>
#include <new>

#include "arguments/arguments.h"
#include "commands/commands.h"
#include "option_names.h"
#include "output/text.h"
#include "requant/error.h"
#include "requant/inspect.h"
#include "requant/interrupt.h"

namespace requant::cli {
namespace {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kWrongCall = 2;
constexpr int kDamaged = 3;

void Print(const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(std::string("cannot write the result: ") + std::strerror(errno));
  }
}

/// Bytes that are not UTF-8 become U+FFFD.
std::string Dump(const Json& json) {
  return json.dump(/*indent=*/2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

/// So that they leave no hidden file behind. A second one does not wait.
void CatchStopSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action {};
    // One that is ignored, as under nohup, stays so.
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) continue;
    action.sa_handler = RaiseAfterWrites;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(signal, &action, nullptr);
  }
}

int Execute(const Arguments& args) {
  for (const std::string& plugin : args.plugins) LoadPlugin(plugin);
  const Report report = args.command(args);
  Print(args.json ? Dump(report.json) : Printable(report.text, /*keeps_lines=*/true));
  if (!report.failure.empty()) throw Error(report.failure);
  if (!report.is_damaged || args.allow_damage) return kSuccess;
  std::fputs("requant: the int8 model is damaged. With --allow-damage, the exit status is 0\n",
             stderr);
  return kDamaged;
}

int Complain(const char* message, int exit_code) {
  std::fprintf(stderr, "requant: error: %s\n", Printable(message, exit_code == kWrongCall).c_str());
  return exit_code;
}

}  // namespace
}  // namespace requant::cli

int main(int argc, char** argv) {
  using namespace requant::cli;
  CatchStopSignals();
  NameOptionsByFlags();
  try {
    const std::optional<Arguments> args = ParseArguments(argc, argv);
    return args ? Execute(*args) : kSuccess;
  } catch (const UsageError& error) {
    return Complain(error.what(), kWrongCall);
  } catch (const std::bad_alloc&) {
    return Complain("out of memory. Try a smaller batch or shape", kFailure);
  } catch (const std::exception& error) {
    return Complain(error.what(), kFailure);
  }
}
