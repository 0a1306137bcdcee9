// Which outputs of a model go back into which inputs, as far as their names tell.

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include "requant/plugin/graph.h"
#include "requant/state.h"

namespace requant {
namespace {

using NameWords = std::vector<std::string>;

/// In lower case. A word ends at a sign, ahead of a capital, and between letters and digits.
NameWords WordsOfName(const std::string& name) {
  NameWords words;
  unsigned char before = '_';
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) {
      if (std::isalnum(before) == 0 || (std::isdigit(before) != 0) != (std::isdigit(letter) != 0) ||
          (std::islower(before) != 0 && std::isupper(letter) != 0)) {
        words.emplace_back();
      }
      words.back() += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  return words;
}

/// What is left of a name without the words that tell before from after.
NameWords StemOfState(NameWords words, const std::set<std::string>& markers) {
  const NameWords both{"key", "values"};
  const auto found = std::search(words.begin(), words.end(), both.begin(), both.end());
  if (found != words.end()) words.erase(found, found + 2);
  words.erase(std::remove_if(words.begin(), words.end(),
                             [&](const std::string& word) { return markers.count(word) != 0; }),
              words.end());
  return words;
}

/// The stems that an output of this input may have, the likeliest first.
std::vector<NameWords> StemsForInput(const std::string& name) {
  static const std::set<std::string> kBefore{"past",  "prev",    "previous", "old",  "in",
                                             "input", "initial", "init",     "begin"};
  const NameWords words = WordsOfName(name);
  NameWords stem = StemOfState(words, kBefore);
  // "input" and "output" are no pair, but "past_0" and "present_0" are.
  const bool has_noun = std::any_of(stem.begin(), stem.end(), [](const std::string& word) {
    return std::isalpha(static_cast<unsigned char>(word[0])) != 0;
  });
  if (!has_noun) {
    if (words.empty() || words[0] != "past") return {};
    stem.insert(stem.begin(), "present");
    return {stem};
  }
  std::vector<NameWords> stems{stem};
  if (stem.back() == "0") {
    stem.pop_back();
    stems.push_back(stem);
  }
  stem.back() += 'n';
  stems.push_back(stem);
  return stems;
}

/// These hold a state, where "image_in" and "image_out" do not.
bool SoundsLikeState(const std::string& name) {
  static const std::set<std::string> kNouns{
      "past",   "prev",   "previous", "initial", "state", "states", "cache", "caches", "cached",
      "hidden", "memory", "mem",      "mems",    "cell",  "h",      "c",     "hx",     "cx"};
  const NameWords words = WordsOfName(name);
  return std::any_of(words.begin(), words.end(),
                     [](const std::string& word) { return kNouns.count(word) != 0; });
}

}  // namespace

std::vector<StatePair> FindStatePairs(const Model& model) {
  static const std::set<std::string> kAfter{"present", "next",  "new",     "out",
                                            "output",  "final", "updated", "n"};
  const Graph& graph = model.graph();
  std::multimap<NameWords, std::string> outputs;
  for (const Output& output : graph.outputs) {
    const NameWords words = WordsOfName(output.name);
    NameWords stem = StemOfState(words, kAfter);
    outputs.emplace(stem, output.name);
    if (words.empty() || words[0] != "present") continue;
    stem.insert(stem.begin(), "present");
    outputs.emplace(stem, output.name);
  }
  std::vector<StatePair> pairs;
  std::set<std::string> taken;
  size_t input_count = 0;
  for (const Node& node : graph.nodes) {
    if (!node.is_input()) continue;
    ++input_count;
    if (!SoundsLikeState(node.name)) continue;
    for (const NameWords& stem : StemsForInput(node.name)) {
      const auto found = outputs.find(stem);
      if (outputs.count(stem) != 1 || !taken.insert(found->second).second) continue;
      pairs.push_back({node.name, found->second});
      break;
    }
  }
  // A block from "hidden_states" to "output_hidden_states" has data, and no state.
  if (pairs.size() == input_count) pairs.clear();
  return pairs;
}

}  // namespace requant
