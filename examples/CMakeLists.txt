# Each is also a project of its own, for an installed requant.
add_subdirectory(plugin)
add_subdirectory(quantize)
