// Quantizes a model with the library: example_quantize MODEL DATA OUT

#include <iostream>

#include "requant/requant.h"

int main(int argc, char** argv) try {
  if (argc != 4) throw requant::Error("usage: example_quantize MODEL DATA OUT");
  const requant::Model model = requant::Load(argv[1]);
  const requant::Model int8 =
      requant::Quantize(model, requant::OpenData(argv[2], model).get()).model;
  requant::Save(int8, argv[3]);

  const requant::Session session(int8);
  const requant::Feed first_sample = requant::OpenData(argv[2], int8)->Next().value().feed;
  for (const auto& [name, tensor] : session.Run(first_sample)) {
    std::cout << name << ' ' << requant::ToString(tensor.shape()) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
